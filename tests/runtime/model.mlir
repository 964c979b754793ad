// scaled[i, j] = 2 * x[i, j] + y[i] + j, picked[k] = y[ids[k]], and same = x.
module attributes {tw.symbols = [#tw.symbol<s0, "rows", min = 0, max = 100000>, #tw.symbol<s1, "picks", min = 0>]} {
  func.func @main(%x: tensor<?x4xf32, #tw.shape<s0, 4>>, %y: tensor<?xf32, #tw.shape<s0>>, %ids: tensor<?xi64, #tw.shape<s1>>)
      -> (tensor<?x4xf32, #tw.shape<s0, 4>>, tensor<?xf32, #tw.shape<s1>>, tensor<?x4xf32, #tw.shape<s0, 4>>)
      attributes {tw.input_names = ["x", "y", "ids"], tw.input_dtypes = [1, 1, 7],
                  tw.output_names = ["scaled", "picked", "same"], tw.output_dtypes = [1, 1, 1]} {
    tw.assert {condition = s0 * 2 - s1, message = "too many picks"} loc("limit")
    %columns = arith.constant dense<[0.0, 1.0, 2.0, 3.0]> : tensor<4xf32>
    %rows = tw.index s0
    %picks = tw.index s1
    %empty = tensor.empty(%rows) : tensor<?x4xf32, #tw.shape<s0, 4>>
    %scaled = tw.map outs(%empty : tensor<?x4xf32, #tw.shape<s0, 4>>) {extents = [s0, 4]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<?x4xf32, #tw.shape<s0, 4>>
      %1 = tensor.extract %y[%i] : tensor<?xf32, #tw.shape<s0>>
      %2 = tensor.extract %columns[%j] : tensor<4xf32>
      %3 = arith.addf %0, %0 : f32
      %4 = arith.addf %3, %1 : f32
      %5 = arith.addf %4, %2 : f32
      tw.write %5, %empty[%i, %j]
    } loc("scale")
    %none = tensor.empty(%picks) : tensor<?xf32, #tw.shape<s1>>
    %picked = tw.map outs(%none : tensor<?xf32, #tw.shape<s1>>) {extents = [s1]} (%k) {
      %6 = tensor.extract %ids[%k] : tensor<?xi64, #tw.shape<s1>>
      %7 = tw.checked_index %6 {limit = s0} : index
      %8 = tensor.extract %y[%7] : tensor<?xf32, #tw.shape<s0>>
      tw.write %8, %none[%k]
    } loc("pick")
    return %scaled, %picked, %x : tensor<?x4xf32, #tw.shape<s0, 4>>, tensor<?xf32, #tw.shape<s1>>, tensor<?x4xf32, #tw.shape<s0, 4>>
  }
}

// doubled = 2 * x. The rows 0; 0 1; 0 1 2; ... are `gathered`, and given `again`, for as many turns as the input says.
module attributes {tw.symbols = [#tw.symbol<s0, "n", min = 0>, #tw.symbol<s1, "the number of turns", min = 0, max = 5000>,
                                 #tw.symbol<s2, min = 0>, #tw.symbol<s3, min = 0>]} {
  func.func @main(%x: tensor<?xi64, #tw.shape<s0>>, %turns: tensor<i64>)
      -> (tensor<?xi64, #tw.shape<s0>>, tensor<?xi64, #tw.shape<s3>>, tensor<?xi64, #tw.shape<s3>>)
      attributes {tw.input_names = ["x", "turns"], tw.input_dtypes = [7, 7],
                  tw.output_names = ["doubled", "gathered", "again"], tw.output_dtypes = [7, 7, 7]} {
    %n = tw.index s0
    %room = tensor.empty(%n) : tensor<?xi64, #tw.shape<s0>>
    %doubled = tw.map outs(%room : tensor<?xi64, #tw.shape<s0>>) {extents = [s0]} (%i) {
      %0 = tensor.extract %x[%i] : tensor<?xi64, #tw.shape<s0>>
      %1 = arith.addi %0, %0 : i64
      tw.write %1, %room[%i]
    } loc("double")
    "tw.read_sizes"(%turns) {symbols = [s1]} : (tensor<i64>) -> () loc("count")
    %slot = "tw.slot"() : () -> memref<i8>
    %none = tensor.empty() : tensor<0xi64>
    "tw.keep"(%slot, %none) : (memref<i8>, tensor<0xi64>) -> ()
    "tw.loop"() ({
      %length = tw.index s2 + 1
      %empty = tensor.empty(%length) : tensor<?xi64, #tw.shape<s2 + 1>>
      %row = tw.map outs(%empty : tensor<?xi64, #tw.shape<s2 + 1>>) {extents = [s2 + 1]} (%j) {
        %2 = arith.index_cast %j : index to i64
        tw.write %2, %empty[%j]
      } loc("row")
      "tw.keep"(%slot, %row) {appends = 1} : (memref<i8>, tensor<?xi64, #tw.shape<s2 + 1>>) -> ()
      "tw.yield"() : () -> ()
    }) {count = s1, symbols = [s2]} : () -> ()
    "tw.slot_sizes"(%slot) {symbols = [s3], axes = [0]} : (memref<i8>) -> ()
    %rows = "tw.fetch"(%slot) : (memref<i8>) -> tensor<?xi64, #tw.shape<s3>>
    return %doubled, %rows, %rows : tensor<?xi64, #tw.shape<s0>>, tensor<?xi64, #tw.shape<s3>>, tensor<?xi64, #tw.shape<s3>>
  }
}

// The sum of scale * scale * x[i, j].
func.func @main(%x: tensor<4x8xf32>, %scale: tensor<f32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %factor = tensor.extract %scale[] : tensor<f32>
  %total = affine.for %i = 0 to 4 iter_args(%outer = %zero) -> (f32) {
    %row = affine.for %j = 0 to 8 iter_args(%inner = %outer) -> (f32) {
      %square = arith.mulf %factor, %factor : f32
      %element = tensor.extract %x[%i, %j] : tensor<4x8xf32>
      %term = arith.mulf %square, %element : f32
      %sum = arith.addf %inner, %term : f32
      affine.yield %sum : f32
    }
    affine.yield %row : f32
  }
  %empty = tensor.empty() : tensor<f32>
  %result = tensor.insert %total into %empty[] : tensor<f32>
  return %result : tensor<f32>
}

// Programs in the forms that JAX writes, for where JAX is not installed. They also seed the fuzzer.

// case a_convolution_with_holes_and_a_reversed_window
// input float32 [[[1], [2], [3]]]
// input float32 [[[1]], [[10]]]
// output float32 [[[1], [10], [2], [20], [3]]]
// output float32 [[[21], [32]]]
module @jit_f attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%x: tensor<1x3x1xf32> loc("x"), %w: tensor<2x1x1xf32> loc(#loc1))
      -> (tensor<1x5x1xf32> {jax.result_info = "result[0]"}, tensor<1x2x1xf32> {jax.result_info = "result[1]"}) {
    %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
        window = {stride = [1], pad = [[1, 0]], lhs_dilate = [2], rhs_dilate = [1], reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x5x1xf32> loc(#loc1)
    %1 = "stablehlo.convolution"(%x, %w) <{dimension_numbers = #stablehlo.conv<raw input_batch_dimension = 0,
        input_feature_dimension = 2, input_spatial_dimensions = [1], kernel_input_feature_dimension = 1,
        kernel_output_feature_dimension = 2, kernel_spatial_dimensions = [0], output_batch_dimension = 0,
        output_feature_dimension = 2, output_spatial_dimensions = [1]>, batch_group_count = 1 : i64,
        feature_group_count = 1 : i64}> : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
    return %0, %1 : tensor<1x5x1xf32>, tensor<1x2x1xf32>
  } loc(#loc1)
}
#loc1 = loc("model.py":3:4)

// case a_pool_and_its_gradient
// input float32 [1, 5, 2, 2, 7]
// output float32 [5, 5, 7]
// output float32 [0, 10, 0, 0, 7]
func.func @main(%x: tensor<5xf32>) -> (tensor<3xf32>, tensor<5xf32>) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %y = "stablehlo.reduce_window"(%x, %least) <{padding = dense<1> : tensor<1x2xi64>, window_dimensions = array<i64: 3>,
      window_strides = array<i64: 2>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
  }) : (tensor<5xf32>, tensor<f32>) -> tensor<3xf32>
  %back = "stablehlo.select_and_scatter"(%x, %y, %zero) <{padding = dense<[[1, 1]]> : tensor<1x2xi64>,
      window_dimensions = array<i64: 3>, window_strides = array<i64: 2>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.compare GE, %a, %b, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %c : tensor<i1>
  }, {
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
  }) : (tensor<5xf32>, tensor<3xf32>, tensor<f32>) -> tensor<5xf32>
  return %y, %back : tensor<3xf32>, tensor<5xf32>
}

// case a_stable_sort_a_top_k_and_a_reduction_of_two_values
// input int32 [3, 1, 3, 0]
// output int32 [0, 2, 1, 3]
// output int32 [0, 2]
// output int32 7
// output int32 3
func.func @main(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<2xi32>, tensor<i32>, tensor<i32>) {
  %positions = stablehlo.iota dim = 0 : tensor<4xi32>
  %sorted:2 = "stablehlo.sort"(%x, %positions) <{dimension = 0 : i64, is_stable = true}> ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
      %e = stablehlo.compare GT, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %e : tensor<i1>
  }) : (tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>)
  %values, %best = chlo.top_k(%x, k = 2) : tensor<4xi32> -> (tensor<2xi32>, tensor<2xi32>)
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %both:2 = stablehlo.reduce(%x init: %zero), (%positions init: %zero) across dimensions = [0]
      : (tensor<4xi32>, tensor<4xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
    reducer(%a: tensor<i32>, %b: tensor<i32>) (%c: tensor<i32>, %d: tensor<i32>) {
      %sum = func.call @sum(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %most = stablehlo.maximum %c, %d : tensor<i32>
      stablehlo.return %sum, %most : tensor<i32>, tensor<i32>
    }
  return %sorted#1, %best, %both#0, %both#1 : tensor<4xi32>, tensor<2xi32>, tensor<i32>, tensor<i32>
}
func.func private @sum(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
  %c = stablehlo.add %a, %b : tensor<i32>
  return %c : tensor<i32>
}

// case a_counted_loop_around_a_case
// input float32 [1, 2, 3]
// input int32 [0, 7, -1]
// output float32 [-1, 4, 9]
func.func @main(%x: tensor<3xf32>, %choices: tensor<3xi32>) -> tensor<3xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %last:3 = stablehlo.while(%i = %zero, %y = %x, %all = %choices) : tensor<i32>, tensor<3xf32>, tensor<3xi32>
  cond {
    %count = stablehlo.constant dense<3> : tensor<i32>
    %goes_on = stablehlo.compare LT, %i, %count, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %item = stablehlo.dynamic_slice %y, %i, sizes = [1] : (tensor<3xf32>, tensor<i32>) -> tensor<1xf32>
    %listed = stablehlo.dynamic_slice %all, %i, sizes = [1] : (tensor<3xi32>, tensor<i32>) -> tensor<1xi32>
    %choice = stablehlo.reshape %listed : (tensor<1xi32>) -> tensor<i32>
    %new = "stablehlo.case"(%choice) ({
      %negated = stablehlo.negate %item : tensor<1xf32>
      stablehlo.return %negated : tensor<1xf32>
    }, {
      %squared = chlo.square %item : tensor<1xf32> -> tensor<1xf32>
      stablehlo.return %squared : tensor<1xf32>
    }) : (tensor<i32>) -> tensor<1xf32>
    %updated = stablehlo.dynamic_update_slice %y, %new, %i : (tensor<3xf32>, tensor<1xf32>, tensor<i32>) -> tensor<3xf32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %updated, %all : tensor<i32>, tensor<3xf32>, tensor<3xi32>
  }
  return %last#1 : tensor<3xf32>
}

// case a_system_that_is_solved_with_its_cholesky_factor
// input float32 [[4, 2], [2, 10]]
// input float32 [[8], [22]]
// output float32 [[2, 1], [0, 3]]
// output float32 [[1], [2]]
func.func @main(%a: tensor<2x2xf32>, %b: tensor<2x1xf32>) -> (tensor<2x2xf32>, tensor<2x1xf32>) {
  %u = stablehlo.cholesky %a, lower = false : tensor<2x2xf32>
  %y = "stablehlo.triangular_solve"(%u, %b) <{left_side = true, lower = false, unit_diagonal = false,
      transpose_a = #stablehlo<transpose TRANSPOSE>}> : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %x = "stablehlo.triangular_solve"(%u, %y) <{left_side = true, lower = false, unit_diagonal = false,
      transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  return %u, %x : tensor<2x2xf32>, tensor<2x1xf32>
}

// case dynamic_sizes_with_an_assertion_and_a_composite
// input float32 [[1, 2], [3, 4], [5, 6]]
// output float32 [-1, 0, 1, 2, 3, 4, 0, 1, 2]
func.func @main(%x: tensor<?x2xf32>) -> tensor<?xf32> {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x2xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %enough = stablehlo.compare GE, %rows, %two, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%enough, %rows) {error_message = "only {0} rows", has_side_effect = true}
      : (tensor<i1>, tensor<i32>) -> ()
  %count = stablehlo.multiply %rows, %two : tensor<i32>
  %shape = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<i32>) -> tensor<1xi32>
  %flat = stablehlo.dynamic_reshape %x, %shape : (tensor<?x2xf32>, tensor<1xi32>) -> tensor<?xf32>
  %less = stablehlo.composite "my.less_two" %flat, %shape {decomposition = @less_two}
      : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
  %length = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %steps = stablehlo.dynamic_iota %length, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %y = stablehlo.concatenate %less, %steps, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func private @less_two(%x: tensor<?xf32>, %shape: tensor<1xi32>) -> tensor<?xf32> {
  %two = stablehlo.constant dense<2.0> : tensor<f32>
  %twos = stablehlo.dynamic_broadcast_in_dim %two, %shape, dims = [] : (tensor<f32>, tensor<1xi32>) -> tensor<?xf32>
  %y = stablehlo.subtract %x, %twos : tensor<?xf32>
  return %y : tensor<?xf32>
}

// case a_batched_product_of_views
// input int32 [[1, 2, 3], [4, 5, 6]]
// output int32 [11, 56]
// output int32 67
func.func @main(%x: tensor<2x3xi32>) -> (tensor<2xi32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %ends = stablehlo.slice %x [0:2, 0:3:2] : (tensor<2x3xi32>) -> tensor<2x2xi32>
  %padded = stablehlo.pad %ends, %zero, low = [0, 1], high = [0, 0], interior = [0, 0]
      : (tensor<2x2xi32>, tensor<i32>) -> tensor<2x3xi32>
  %flipped = stablehlo.transpose %padded, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
  %y = stablehlo.dot_general %x, %flipped, batching_dims = [0] x [1], contracting_dims = [1] x [0],
      precision = [DEFAULT, DEFAULT] : (tensor<2x3xi32>, tensor<3x2xi32>) -> tensor<2xi32>
  %total = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
  return %y, %total : tensor<2xi32>, tensor<i32>
}

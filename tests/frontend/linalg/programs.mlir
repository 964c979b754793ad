// case dynamic_arithmetic
// input float32 [1, 4, 9]
// input float32 [3, 2, 1]
// input float32 2
// output float32 [8, 8, 8]
// output int64 6
// dispatches 3
!row = tensor<?xf32>
func.func private @scale(%x: !row, %by: f32) -> !row {
  %y = linalg.map ins(%x : !row) outs(%x : !row) (%v: f32) {
    %w = arith.mulf %v, %by : f32
    linalg.yield %w : f32
  }
  return %y : !row
}
func.func @anything(%a: !row {bufferization.writable = true}, %b: !row, %k: f32) -> (!row, index) {
  %c0 = arith.constant 0 : index
  %root = math.sqrt %a : !row
  %sum = arith.addf %root, %b : !row
  %y = call @scale(%sum, %k) : (!row, f32) -> !row
  %n = tensor.dim %y, %c0 : !row
  %twice = affine.apply affine_map<(i) -> (i * 2)>(%n)
  return %y, %twice : !row, index
}
// case product_and_relu
// input float32 [[1, 2], [3, -4], [0, 1]]
// input float32 [[1, 0, 2], [1, 1, -1]]
// output float32 [[3, 2, 0], [0, 0, 10], [1, 1, 0]]
// dispatches 1
#same = affine_map<(m, n) -> (m, n)>
func.func @main(%a: tensor<?x2xf32>, %b: tensor<2x3xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %f0 = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x2xf32>
  %e = tensor.empty(%m) : tensor<?x3xf32>
  %z = linalg.fill ins(%f0 : f32) outs(%e : tensor<?x3xf32>) -> tensor<?x3xf32>
  %p = linalg.matmul ins(%a, %b : tensor<?x2xf32>, tensor<2x3xf32>) outs(%z : tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%p : tensor<?x3xf32>) outs(%e : tensor<?x3xf32>) {
  ^bb0(%x: f32, %o: f32):
    %r = arith.maximumf %x, %f0 : f32
    linalg.yield %r : f32
  } -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
// case convolution_of_a_padded_image
// input float32 [[[[1, 2], [3, 4]]]]
// output float32 [[[[5, 5], [7, 5]]]]
func.func @main(%x: tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32> {
  %f0 = arith.constant 0.0 : f32
  %w = arith.constant dense<[[[[1.0, 2.0], [2.0, 4.0]]]]> : tensor<1x1x2x2xf32>
  %bias = arith.constant dense<1.0> : tensor<1x1x2x2xf32>
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %f0 : f32
  } : tensor<1x1x2x2xf32> to tensor<1x1x4x4xf32>
  %y = linalg.conv_2d_nchw_fchw {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%p, %w : tensor<1x1x4x4xf32>, tensor<1x1x2x2xf32>) outs(%bias : tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32>
  return %y : tensor<1x1x2x2xf32>
}
// case slices_and_reshapes
// input int32 [[0, 1, 2], [10, 11, 12]]
// input int64 1
// output int32 [10, 11, 12, 10, 11, 12]
// output int32 [[0, 10], [1, 11], [2, 12]]
// output int32 [3, 33]
// output int32 [[10, 11, 12], [10, 11, 12]]
func.func @main(%x: tensor<2x3xi32>, %i: index) -> (tensor<6xi32>, tensor<3x2xi32>, tensor<2xi32>, tensor<2x3xi32>) {
  %row = tensor.extract_slice %x[%i, 0] [1, 3] [1, 1] : tensor<2x3xi32> to tensor<3xi32>
  %both = tensor.insert_slice %row into %x[0, 0] [1, 3] [1, 1] : tensor<3xi32> into tensor<2x3xi32>
  %flat = tensor.collapse_shape %both [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %e = tensor.empty() : tensor<3x2xi32>
  %t = linalg.transpose ins(%x : tensor<2x3xi32>) outs(%e : tensor<3x2xi32>) permutation = [1, 0]
  %z = arith.constant dense<0> : tensor<2xi32>
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<2x3xi32>) outs(%z : tensor<2xi32>) dimensions = [1]
  %wide = linalg.broadcast ins(%row : tensor<3xi32>) outs(%x : tensor<2x3xi32>) dimensions = [0]
  return %flat, %t, %sums, %wide : tensor<6xi32>, tensor<3x2xi32>, tensor<2xi32>, tensor<2x3xi32>
}
// case views_of_a_buffer
// input float32 [[1, 2], [3, 4]]
// input int64 1
// output float32 [[1, 3], [2, 4]]
// output float32 4
func.func @main(%x: memref<2x2xf32>, %i: index) -> (memref<2x2xf32>, f32) {
  %all = memref.alloc() : memref<2x7xf32>
  %part = memref.subview %all[0, 1] [2, 2] [1, 2] : memref<2x7xf32> to memref<2x2xf32, strided<[7, 2], offset: 1>>
  memref.copy %x, %part : memref<2x2xf32> to memref<2x2xf32, strided<[7, 2], offset: 1>>
  %turned = memref.reinterpret_cast %all to offset: [1], sizes: [2, 2], strides: [2, 7]
      : memref<2x7xf32> to memref<2x2xf32, strided<[2, 7], offset: 1>>
  %y = memref.alloc() : memref<2x2xf32>
  linalg.copy ins(%turned : memref<2x2xf32, strided<[2, 7], offset: 1>>) outs(%y : memref<2x2xf32>)
  %row = memref.subview %y[%i, 0] [1, 2] [1, 1] : memref<2x2xf32> to memref<2xf32, strided<[1], offset: ?>>
  %last = affine.load %row[1] : memref<2xf32, strided<[1], offset: ?>>
  memref.dealloc %all : memref<2x7xf32>
  return %y, %last : memref<2x2xf32>, f32
}
// case nested_scalar_loops
// input int32 5
// output int32 450
// dispatches 1
func.func @main(%k: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %r = affine.for %i = 0 to 4 iter_args(%a = %c0) -> i32 {
    %s = affine.for %j = 0 to 6 step 2 iter_args(%b = %a) -> i32 {
      %kk = arith.muli %k, %k : i32
      %n = arith.index_cast %i : index to i32
      %t = arith.muli %kk, %n : i32
      %c = arith.addi %b, %t : i32
      affine.yield %c : i32
    }
    affine.yield %s : i32
  }
  return %r : i32
}
// case running_maximum_beside_the_old_tensor
// input int32 [2, 7, 1, 8, 2]
// output int32 [2, 7, 7, 8, 8]
// output int32 1
func.func @main(%x: tensor<?xi32>) -> (tensor<?xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> tensor<?xi32> {
    %h = arith.subi %i, %c1 : index
    %a = tensor.extract %t[%h] : tensor<?xi32>
    %b = tensor.extract %t[%i] : tensor<?xi32>
    %falls = arith.cmpi slt, %b, %a : i32
    %u = scf.if %falls -> tensor<?xi32> {
      %v = tensor.insert %a into %t[%i] : tensor<?xi32>
      scf.yield %v : tensor<?xi32>
    } else {
      scf.yield %t : tensor<?xi32>
    }
    scf.yield %u : tensor<?xi32>
  }
  %old = tensor.extract %x[%c2] : tensor<?xi32>
  return %y, %old : tensor<?xi32>, i32
}
// case while_loop_over_a_tensor
// input int32 [0, 0]
// input int32 27
// output int32 [70, 41]
// dispatches 2
func.func @main(%counts: tensor<2xi32>, %start: i32) -> tensor<2xi32> {
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %r:2 = scf.while (%n = %start, %t = %counts) : (i32, tensor<2xi32>) -> (tensor<2xi32>, i32) {
    %more = arith.cmpi sgt, %n, %one : i32
    scf.condition(%more) %t, %n : tensor<2xi32>, i32
  } do {
  ^bb0(%u: tensor<2xi32>, %m: i32):
    %parity = arith.andi %m, %one : i32
    %at = arith.index_cast %parity : i32 to index
    %seen = tensor.extract %u[%at] : tensor<2xi32>
    %bumped = arith.addi %seen, %one : i32
    %v = tensor.insert %bumped into %u[%at] : tensor<2xi32>
    %odd = arith.trunci %m : i32 to i1
    %half = arith.shrui %m, %one : i32
    %triple = arith.muli %m, %three : i32
    %up = arith.addi %triple, %one : i32
    %next = arith.select %odd, %up, %half : i32
    scf.yield %next, %v : i32, tensor<2xi32>
  }
  return %r#0 : tensor<2xi32>
}
// case buffers_casts_and_derived_math
// input float32 [4, 16, 1, 64]
// output float32 [[0.5, 0.25], [1, 0.25]]
// output int32 [-3, 2]
// output float32 [[2.5, 2.25], [3, 2.125]]
func.func @main(%x: tensor<?xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<2x2xf32>) {
  %four = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  %square = tensor.expand_shape %four [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  %root = math.rsqrt %square : tensor<2x2xf32>
  %floor = arith.constant dense<0.25> : tensor<2x2xf32>
  %y = arith.maxnumf %root, %floor : tensor<2x2xf32>
  %a = arith.constant dense<"0xFBFFFFFF05000000"> : tensor<2xi32>
  %b = arith.constant dense<2> : tensor<2xi32>
  %q = arith.floordivsi %a, %b : tensor<2xi32>
  %m = memref.alloc() : memref<2x2xf32, 3>
  bufferization.materialize_in_destination %root in writable %m : (tensor<2x2xf32>, memref<2x2xf32, 3>) -> ()
  %flat = memref.collapse_shape %m [[0, 1]] : memref<2x2xf32, 3> into memref<4xf32, 3>
  %two = arith.constant 2.0 : f32
  affine.for %i = 0 to 4 {
    %v = affine.load %flat[3 - %i] : memref<4xf32, 3>
    %w = arith.addf %v, %two : f32
    affine.store %w, %flat[3 - %i] : memref<4xf32, 3>
  }
  %z = bufferization.to_tensor %m restrict : memref<2x2xf32, 3>
  return %y, %q, %z : tensor<2x2xf32>, tensor<2xi32>, tensor<2x2xf32>
}
// case batches
// input float32 [[[1, 2]], [[3, 4]]]
// input float32 [[[1], [10]], [[100], [1000]]]
// input float32 [[[[1], [2], [3], [4]]]]
// output float32 [[[22]], [[4301]]]
// output float32 [[[[32], [43]]]]
func.func @main(%a: tensor<2x1x2xf32>, %b: tensor<2x2x1xf32>, %x: tensor<1x1x4x1xf32>) -> (tensor<2x1x1xf32>, tensor<1x1x2x1xf32>) {
  %ones = arith.constant dense<1.0> : tensor<2x1x1xf32>
  %p = linalg.batch_matmul ins(%a, %b : tensor<2x1x2xf32>, tensor<2x2x1xf32>) outs(%ones : tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %w = arith.constant dense<[[[[1.0]], [[10.0]]]]> : tensor<1x2x1x1xf32>
  %bias = arith.constant dense<1.0> : tensor<1x1x2x1xf32>
  %y = linalg.conv_2d_nhwc_hwcf {dilations = dense<[1, 2]> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%x, %w : tensor<1x1x4x1xf32>, tensor<1x2x1x1xf32>) outs(%bias : tensor<1x1x2x1xf32>) -> tensor<1x1x2x1xf32>
  return %p, %y : tensor<2x1x1xf32>, tensor<1x1x2x1xf32>
}
// case older_spellings
// input float32 [1, 2]
// output float32 [2, 4]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %empty = linalg.init_tensor [2] : tensor<2xf32>
  %copy = bufferization.alloc_tensor() copy(%x) : tensor<2xf32>
  %padded = memref.alloc() : memref<2xf32, affine_map<(i) -> (i * 3 + 1)>>
  bufferization.materialize_in_destination %copy in writable %padded : (tensor<2xf32>, memref<2xf32, strided<[3], offset: 1>>) -> ()
  %back = bufferization.to_tensor %padded restrict : memref<2xf32, strided<[3], offset: 1>>
  %y = linalg.map { arith.addf } ins(%x, %back : tensor<2xf32>, tensor<2xf32>) outs(%empty : tensor<2xf32>)
  return %y : tensor<2xf32>
}
// case tiles_updated_in_place
// input int32 [[1, 2], [3, 4], [5, 6], [7, 8], [9, 10]]
// output int32 [[1, 4], [9, 16], [25, 36], [49, 64], [81, 100]]
// dispatches 1
// buffers 0 0
func.func @main(%x: tensor<?x2xi32>) -> tensor<?x2xi32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?x2xi32>
  %y = scf.for %i = %c0 to %n step %c2 iter_args(%t = %x) -> tensor<?x2xi32> {
    %rows = affine.min affine_map<(i)[n] -> (2, n - i)>(%i)[%n]
    %tile = tensor.extract_slice %t[%i, 0] [%rows, 2] [1, 1] : tensor<?x2xi32> to tensor<?x2xi32>
    %squares = linalg.map { arith.muli } ins(%tile, %tile : tensor<?x2xi32>, tensor<?x2xi32>) outs(%tile : tensor<?x2xi32>)
    %next = tensor.insert_slice %squares into %t[%i, 0] [%rows, 2] [1, 1] : tensor<?x2xi32> into tensor<?x2xi32>
    scf.yield %next : tensor<?x2xi32>
  }
  return %y : tensor<?x2xi32>
}
// case tiles_with_a_temporary_and_a_call
// input int32 [1, 2, 3, 4, 5]
// output int32 [2, 6, 12, 20, 30]
// buffers 1 0
func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %y = scf.for %i = %c0 to %n step %c3 iter_args(%t = %x) -> tensor<?xi32> {
    %left = arith.subi %n, %i : index
    %size = arith.minsi %left, %c3 : index
    %tile = tensor.extract_slice %t[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
    %done = func.call @add_squares(%tile) : (tensor<?xi32>) -> tensor<?xi32>
    %next = tensor.insert_slice %done into %t[%i] [%size] [1] : tensor<?xi32> into tensor<?xi32>
    scf.yield %next : tensor<?xi32>
  }
  return %y : tensor<?xi32>
}
func.func private @add_squares(%v: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %v, %c0 : tensor<?xi32>
  %e = bufferization.alloc_tensor(%n) : tensor<?xi32>
  %squares = linalg.map { arith.muli } ins(%v, %v : tensor<?xi32>, tensor<?xi32>) outs(%e : tensor<?xi32>)
  %sums = linalg.map { arith.addi } ins(%v, %squares : tensor<?xi32>, tensor<?xi32>) outs(%v : tensor<?xi32>)
  return %sums : tensor<?xi32>
}
// case sizes_from_values
// input float32 [1, 2, 3, 4]
// input int64 3
// output float32 [0.5, 0.5, 0.5]
// output float32 [2, 3, 4]
// output float32 [0.5, 0.5, 0.5, 1, 2, 3, 4]
func.func @main(%x: tensor<4xf32>, %n: index) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %half = arith.constant 0.5 : f32
  %e = tensor.empty(%n) : tensor<?xf32>
  %filled = linalg.fill ins(%half : f32) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %tail = tensor.extract_slice %x[1] [%n] [1] : tensor<4xf32> to tensor<?xf32>
  %padded = tensor.pad %x low[%n] high[0] {
  ^bb0(%i: index):
    tensor.yield %half : f32
  } : tensor<4xf32> to tensor<?xf32>
  return %filled, %tail, %padded : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}
// case a_branch_between_buffers
// input int32 [1, 2]
// input int32 [3, 4]
// input bool false
// output int32 [6, 8]
// buffers 0 0
func.func @main(%a: tensor<2xi32>, %b: tensor<2xi32>, %first: i1) -> tensor<2xi32> {
  %t = scf.if %first -> tensor<2xi32> {
    scf.yield %a : tensor<2xi32>
  } else {
    scf.yield %b : tensor<2xi32>
  }
  %y = arith.addi %t, %t : tensor<2xi32>
  return %y : tensor<2xi32>
}
// case buffers_that_swap_places
// input int32 [1, 0, 0, 0]
// input int64 3
// output int32 [1, 3, 3, 1]
// dispatches 4
func.func @main(%x: memref<4xi32>, %steps: index) -> memref<4xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<4xi32>
  %b = memref.alloca() : memref<4xi32>
  memref.copy %x, %a : memref<4xi32> to memref<4xi32>
  %last:2 = scf.for %k = %c0 to %steps step %c1 iter_args(%from = %a, %to = %b) -> (memref<4xi32>, memref<4xi32>) {
    memref.copy %from, %to : memref<4xi32> to memref<4xi32>
    affine.for %i = 1 to 4 {
      %left = affine.load %from[%i - 1] : memref<4xi32>
      %own = affine.load %from[%i] : memref<4xi32>
      %sum = arith.addi %left, %own : i32
      affine.store %sum, %to[%i] : memref<4xi32>
    }
    scf.yield %to, %from : memref<4xi32>, memref<4xi32>
  }
  %y = memref.alloc() : memref<4xi32>
  memref.copy %last#0, %y : memref<4xi32> to memref<4xi32>
  return %y : memref<4xi32>
}
// case reshapes_of_a_strided_buffer
// input int32 [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
// output int32 [[5, 7], [9, 11]]
func.func @main(%x: memref<3x4xi32>) -> memref<2x2xi32> {
  %rows = memref.subview %x[1, 1] [2, 2] [1, 2] : memref<3x4xi32> to memref<2x2xi32, strided<[4, 2], offset: 5>>
  %flat = memref.collapse_shape %rows [[0, 1]] : memref<2x2xi32, strided<[4, 2], offset: 5>> into memref<4xi32, strided<[2], offset: 5>>
  %square = memref.expand_shape %flat [[0, 1]] output_shape [2, 2]
      : memref<4xi32, strided<[2], offset: 5>> into memref<2x2xi32, strided<[4, 2], offset: 5>>
  %y = memref.alloc() : memref<2x2xi32>
  memref.copy %square, %y : memref<2x2xi32, strided<[4, 2], offset: 5>> to memref<2x2xi32>
  return %y : memref<2x2xi32>
}
// case a_tensor_outlives_a_store_to_its_buffer
// input int32 [1, 2]
// output int32 [1, 2]
// output int32 [9, 2]
func.func @main(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %nine = arith.constant 9 : i32
  %m = bufferization.to_memref %x : memref<2xi32>
  %before = bufferization.to_tensor %m restrict : memref<2xi32>
  affine.store %nine, %m[0] : memref<2xi32>
  %after = bufferization.to_tensor %m restrict : memref<2xi32>
  return %before, %after : tensor<2xi32>, tensor<2xi32>
}
// case roundings_and_signs
// input float32 [-2.5, -0.25, 0.49999997, 1.5]
// input int32 [-1, 7]
// output float32 [-3, 0, 0, 2]
// output float32 [-2, 0, 0, 1]
// output float32 [-3, -3, 3, 3]
// output int32 [-2147483648, 4]
// output int64 [4294967295, 7]
func.func @main(%x: tensor<4xf32>, %n: tensor<2xi32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2xi32>, tensor<2xi64>) {
  %nearest = math.round %x : tensor<4xf32>
  %whole = math.trunc %x : tensor<4xf32>
  %three = arith.constant dense<3.0> : tensor<4xf32>
  %signed = math.copysign %three, %x : tensor<4xf32>
  %two = arith.constant dense<2> : tensor<2xi32>
  %halves = arith.ceildivui %n, %two : tensor<2xi32>
  %index = arith.index_castui %n : tensor<2xi32> to tensor<2xindex>
  %wide = arith.index_cast %index : tensor<2xindex> to tensor<2xi64>
  return %nearest, %whole, %signed, %halves, %wide : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2xi32>, tensor<2xi64>
}
// case sides_of_different_sizes
// input int32 [1, 2]
// input int32 [3, 4, 5]
// input bool false
// output int32 [6, 8, 10]
func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>, %first: i1) -> tensor<?xi32> {
  %t = arith.select %first, %a, %b : tensor<?xi32>
  %y = arith.addi %t, %t : tensor<?xi32>
  return %y : tensor<?xi32>
}
// case constants_and_a_narrow_counter
// input float32 [0, 0, 0]
// input int32 5
// output int64 7
// output float32 0.75
// output int32 8
func.func @main(%x: tensor<3xf32>, %end: i32) -> (index, f32, i32) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<3xf32>
  %twice = arith.addi %n, %n : index
  %odd = affine.apply affine_map<(d) -> (d + 1)>(%twice)
  %half = arith.constant 0.5 : f32
  %quarter = arith.mulf %half, %half : f32
  %sum = arith.addf %half, %quarter : f32
  %start = arith.constant -2 : i32
  %step = arith.constant 3 : i32
  %total = scf.for %i = %start to %end step %step iter_args(%t = %end) -> (i32) : i32 {
    %next = arith.addi %t, %i : i32
    scf.yield %next : i32
  }
  return %odd, %sum, %total : index, f32, i32
}
// case later_spellings
// input int32 [1, 2]
// output int32 [1, 2]
func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %m = bufferization.to_buffer %x read_only : tensor<?xi32> to memref<?xi32>
  %y = bufferization.to_tensor %m restrict : memref<?xi32> to tensor<?xi32>
  return %y : tensor<?xi32>
}
// case buffers_that_outlive_their_iteration
// input int64 2
// output int32 [21, 13]
!pair = memref<2xi32>
func.func @main(%n: index) -> !pair {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %ones = memref.alloc() : !pair
  linalg.fill ins(%one : i32) outs(%ones : !pair)
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %ones, %b = %ones) -> (!pair, !pair) {
    %q:2 = affine.for %j = 0 to 3 iter_args(%last = %a, %before = %b) -> (!pair, !pair) {
      %next = memref.alloc() : !pair
      %x = affine.load %last[0] : !pair
      affine.store %x, %next[0] : !pair
      affine.store %x, %next[1] : !pair
      %y = affine.load %before[0] : !pair
      %sum = arith.addi %x, %y : i32
      affine.store %sum, %next[0] : !pair
      affine.yield %next, %last : !pair, !pair
    }
    scf.yield %q#0, %q#1 : !pair, !pair
  }
  return %r#0 : !pair
}
// case a_new_tensor_in_each_iteration
// input float32 [1, 2, 4]
// input int64 3
// output float32 13
!row = tensor<3xf32>
#same = affine_map<(i) -> (i)>
func.func @main(%x: !row, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k = arith.constant dense<[1.0, 2.0, 7.0]> : !row
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> !row {
    %e = tensor.empty() : !row
    %y = linalg.generic {indexing_maps = [affine_map<(i) -> (2 - i)>, #same, #same], iterator_types = ["parallel"]}
        ins(%t, %k : !row, !row) outs(%e : !row) {
    ^bb0(%v: f32, %w: f32, %o: f32):
      %s = arith.addf %v, %w : f32
      linalg.yield %s : f32
    } -> !row
    scf.yield %y : !row
  }
  %first = tensor.extract %r[%c0] : !row
  return %first : f32
}
// case attributes_of_named_ops
// input float32 [[[[1, 2, 3, 4]]]]
// input float32 [[[[1, 10]]]]
// output float32 [[[[21, 43]]]]
// output bool [[[[false, true]]]]
!image = tensor<1x1x1x4xf32>
!two = tensor<1x1x1x2xf32>
func.func @main(%x: !image, %w: !two) -> (!two, tensor<1x1x1x2xi1>) {
  %zeros = arith.constant dense<0.0> : !two
  %limit = arith.constant dense<30.0> : !two
  %y = linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<[1, 2]> : tensor<2xi64>}
      ins(%x, %w : !image, !two) outs(%zeros : !two) -> !two
  %e = tensor.empty() : tensor<1x1x1x2xi1>
  %over = linalg.map { arith.cmpf {predicate = 2 : i64} } ins(%y, %limit : !two, !two) outs(%e : tensor<1x1x1x2xi1>)
  return %y, %over : !two, tensor<1x1x1x2xi1>
}
// case spellings_that_print_back_otherwise
// input int8 [[1, -1, 2], [3, 4, 5]]
// output float32 [1, 3, 255, 4, 2, 5]
!columns = memref<2x3xf32, affine_map<(i, j) -> (j, i)>>
func.func @main(%x: memref<2x3xi8>) -> memref<6xf32> {
  %m = memref.alloc() : !columns
  linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%x : memref<2x3xi8>) outs(%m : !columns)
  %y = memref.alloc() : memref<6xf32>
  %rows = memref.reinterpret_cast %y to offset: [0], sizes: [2, 3], strides: [1, 2]
      : memref<6xf32> to memref<2x3xf32, strided<[1, 2]>>
  memref.copy %m, %rows : !columns to memref<2x3xf32, strided<[1, 2]>>
  return %y : memref<6xf32>
}

// Programs for test_tosa_programs.py, which are also the fuzzer's seeds. Between them they have each way in which
// releases of MLIR print an op.

// case attributes_in_three_forms
func.func @main(%x: tensor<2x3xf32>, %y: tensor<1x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<1x3xf32>, tensor<2x3xf32>) {
  %0 = tosa.maximum %x, %y nan_mode<IGNORE> : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  %1 = tosa.minimum %x, %y {nan_mode = IGNORE} : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32> loc("a":1:2)
  %2 = "tosa.maximum"(%x, %y) <{nan_mode = #tosa.nan_mode<PROPAGATE>}> : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  %3 = tosa.clamp %x {max_val = 2.0 : f32, min_val = -1.0 : f32, nan_mode = "IGNORE"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = tosa.argmax %x axis(1) nan_mode<IGNORE> : (tensor<2x3xf32>) -> tensor<2xi32>
  %5 = tosa.argmax %x {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2xi32>
  %6 = tosa.reduce_min %x axis(0) nan_mode<IGNORE> : (tensor<2x3xf32>) -> tensor<1x3xf32>
  %7 = tosa.clamp %x min_val(0.0 : f32) max_val(0x7F800000 : f32) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7 : tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<1x3xf32>, tensor<2x3xf32>
}

// case casts_round_and_saturate
func.func @casts(%x: tensor<7xf32>) -> (tensor<7xi8>, tensor<7xi32>, tensor<7xi1>) {
  %0 = tosa.cast %x : (tensor<7xf32>) -> tensor<7xi8>
  %1 = tosa.cast %x : (tensor<7xf32>) -> tensor<7xi32>
  %2 = tosa.cast %0 : (tensor<7xi8>) -> tensor<7xi1>
  return %0, %1, %2 : tensor<7xi8>, tensor<7xi32>, tensor<7xi1>
}

// case dynamic_shapes
func.func @main(%x: tensor<?x?x4xf32>, %bias: tensor<?x1x4xf32>) -> (tensor<?x4xf32>, tensor<?x?x4xf32>, tensor<?x1x4xf32>) {
  %sum = tosa.add %x, %bias : (tensor<?x?x4xf32>, tensor<?x1x4xf32>) -> tensor<?x?x4xf32>
  %flat = tosa.const_shape {values = dense<[-1, 4]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %rows = tosa.reshape %sum, %flat : (tensor<?x?x4xf32>, !tosa.shape<2>) -> tensor<?x4xf32>
  %length = tosa.dim %x {axis = 1 : i32} : (tensor<?x?x4xf32>) -> !tosa.shape<1>
  %two = tosa.const_shape values(dense<2> : tensor<1xindex>) : () -> !tosa.shape<1>
  %half = tosa.div_ceil_shape %length, %two : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %all = tosa.const_shape values(dense<-1> : tensor<1xindex>) : () -> !tosa.shape<1>
  %sizes = tosa.concat_shape %all, %half, %all : (!tosa.shape<1>, !tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<3>
  %origin = tosa.const_shape values(dense<0> : tensor<3xindex>) : () -> !tosa.shape<3>
  %reversed = tosa.reverse %x axis(1) : (tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
  %part = tosa.slice %reversed, %origin, %sizes : (tensor<?x?x4xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<?x?x4xf32>
  %total = tosa.reduce_sum %x axis(1) : (tensor<?x?x4xf32>) -> tensor<?x1x4xf32>
  return %rows, %part, %total : tensor<?x4xf32>, tensor<?x?x4xf32>, tensor<?x1x4xf32>
}

// case a_loop_with_a_branch
func.func @main(%x: tensor<?xi32>, %limit: tensor<i32>) -> tensor<?xi32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %one = "tosa.const"() <{values = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %end:2 = tosa.while_loop (%i = %zero, %a = %x) : (tensor<i32>, tensor<?xi32>) -> (tensor<i32>, tensor<?xi32>) {
    %more = tosa.greater %limit, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>, %a: tensor<?xi32>):
    %low = tosa.bitwise_and %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %odd = tosa.equal %low, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %b = tosa.cond_if %odd (%c = %a) : tensor<i1> (tensor<?xi32>) -> tensor<?xi32> {
    ^bb0(%c: tensor<?xi32>):
      %longer = tosa.concat %c, %x {axis = 0 : i32} : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      tosa.yield %longer : tensor<?xi32>
    } else {
    ^bb0(%c: tensor<?xi32>):
      %twice = tosa.add %c, %c : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      tosa.yield %twice : tensor<?xi32>
    }
    %next = tosa.add %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tosa.yield %next, %b : tensor<i32>, tensor<?xi32>
  }
  return %end#1 : tensor<?xi32>
}

// case variables
module {
  tosa.variable @total = dense<[10.0, 20.0]> : tensor<2xf32>
  tosa.variable @step = dense<0.5> : tensor<2xf32>
  "tosa.variable"() <{sym_name = "last", type = f32, var_shape = dense<2> : tensor<1xindex>}> : () -> ()
  func.func private @add_to_total(%x: tensor<2xf32>) {
    %0 = tosa.variable_read @total : tensor<2xf32>
    %1 = tosa.add %0, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    tosa.variable_write @total, %1 : tensor<2xf32>
    return
  }
  func.func @main(%x: tensor<2xf32>, %keeps: tensor<i1>, %count: tensor<i32>) -> tensor<2xf32> {
    %before = "tosa.variable_read"() <{name = "last"}> : () -> tensor<2xf32>
    tosa.cond_if %keeps : tensor<i1> {
      "tosa.variable_write"(%x) <{name = "last"}> : (tensor<2xf32>) -> ()
      call @add_to_total(%x) : (tensor<2xf32>) -> ()
    }
    %one = tosa.const values(dense<1> : tensor<i32>) : () -> tensor<i32>
    %left = "tosa.while_loop"(%count) ({
    ^bb0(%i: tensor<i32>):
      %more = "tosa.greater_equal"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "tosa.yield"(%more) : (tensor<i1>) -> ()
    }, {
    ^bb0(%i: tensor<i32>):
      %step = tosa.variable_read @step : tensor<2xf32>
      func.call @add_to_total(%step) : (tensor<2xf32>) -> ()
      %next = "tosa.sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      "tosa.yield"(%next) : (tensor<i32>) -> ()
    }) : (tensor<i32>) -> tensor<i32>
    return %before : tensor<2xf32>
  }
}

// case gathers_and_scatters
func.func @main(%x: tensor<2x5x3xi8>, %rows: tensor<2x2xi32>) -> (tensor<2x5x3xi8>, tensor<2x6x6xi8>) {
  %taken = tosa.gather %x, %rows : (tensor<2x5x3xi8>, tensor<2x2xi32>) -> tensor<2x2x3xi8>
  %zero = tosa.const values(dense<3> : tensor<1xi8>) : () -> tensor<1xi8>
  %negated = tosa.negate %taken, %zero, %zero : (tensor<2x2x3xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2x2x3xi8>
  %put = tosa.scatter %x, %rows, %negated : (tensor<2x5x3xi8>, tensor<2x2xi32>, tensor<2x2x3xi8>) -> tensor<2x5x3xi8>
  %amounts = tosa.const_shape values(dense<[0, 0, 1, 0, 0, 1]> : tensor<6xindex>) : () -> !tosa.shape<6>
  %padded = tosa.pad %taken, %amounts, %zero : (tensor<2x2x3xi8>, !tosa.shape<6>, tensor<1xi8>) -> tensor<2x3x4xi8>
  %turned = tosa.transpose %padded perms([0, 2, 1]) : (tensor<2x3x4xi8>) -> tensor<2x4x3xi8>
  %repeats = tosa.const_shape values(dense<[1, 2, 2]> : tensor<3xindex>) : () -> !tosa.shape<3>
  %tiled = tosa.tile %turned, %repeats : (tensor<2x4x3xi8>, !tosa.shape<3>) -> tensor<2x8x6xi8>
  %first = tosa.const_shape values(dense<[0, 1, 0]> : tensor<3xindex>) : () -> !tosa.shape<3>
  %sizes = tosa.const_shape values(dense<[2, 6, 6]> : tensor<3xindex>) : () -> !tosa.shape<3>
  %part = tosa.slice %tiled, %first, %sizes : (tensor<2x8x6xi8>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<2x6x6xi8>
  return %put, %part : tensor<2x5x3xi8>, tensor<2x6x6xi8>
}

// case spectra
func.func @main(%x: tensor<2x4x8xf32>) -> (tensor<2x4x5xf32>, tensor<2x4x5xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>) {
  %re, %im = tosa.rfft2d %x : (tensor<2x4x8xf32>) -> (tensor<2x4x5xf32>, tensor<2x4x5xf32>)
  %y = tosa.abs %x : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  %z:2 = tosa.fft2d %x, %y {inverse = true} : (tensor<2x4x8xf32>, tensor<2x4x8xf32>) -> (tensor<2x4x8xf32>, tensor<2x4x8xf32>)
  return %re, %im, %z#0, %z#1 : tensor<2x4x5xf32>, tensor<2x4x5xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>
}

// case attention
func.func @main(%q: tensor<6x24x16xf32>, %k: tensor<6x16x40xf32>, %v: tensor<6x40x16xf32>, %mask: tensor<2x1x24x40xf32>) -> tensor<6x24x16xf32> {
  %zero = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %shift = tosa.const values(dense<0> : tensor<1xi8>) : () -> tensor<1xi8>
  %zeros = tosa.const values(dense<0.0> : tensor<2x3x24x40xf32>) : () -> tensor<2x3x24x40xf32>
  %hidden = tosa.const values(dense<0xFFF0000000000000> : tensor<1x1x1x1xf64>) : () -> tensor<1x1x1x1xf64>
  %split = tosa.const_shape values(dense<[2, 3, 24, 40]> : tensor<4xindex>) : () -> !tosa.shape<4>
  %joined = tosa.const_shape values(dense<[6, 24, 40]> : tensor<3xindex>) : () -> !tosa.shape<3>
  %0 = tosa.matmul %q, %k, %zero, %zero : (tensor<6x24x16xf32>, tensor<6x16x40xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<6x24x40xf32>
  %1 = tosa.reshape %0, %split : (tensor<6x24x40xf32>, !tosa.shape<4>) -> tensor<2x3x24x40xf32>
  %2 = tosa.add %1, %mask : (tensor<2x3x24x40xf32>, tensor<2x1x24x40xf32>) -> tensor<2x3x24x40xf32>
  %3 = tosa.reduce_max %2 axis(3) : (tensor<2x3x24x40xf32>) -> tensor<2x3x24x1xf32>
  %4 = tosa.sub %2, %3 : (tensor<2x3x24x40xf32>, tensor<2x3x24x1xf32>) -> tensor<2x3x24x40xf32>
  %5 = tosa.exp %4 : (tensor<2x3x24x40xf32>) -> tensor<2x3x24x40xf32>
  %6 = tosa.reduce_sum %5 axis(3) : (tensor<2x3x24x40xf32>) -> tensor<2x3x24x1xf32>
  %7 = tosa.reciprocal %6 : (tensor<2x3x24x1xf32>) -> tensor<2x3x24x1xf32>
  %8 = tosa.mul %5, %7, %shift : (tensor<2x3x24x40xf32>, tensor<2x3x24x1xf32>, tensor<1xi8>) -> tensor<2x3x24x40xf32>
  %9 = tosa.cast %2 : (tensor<2x3x24x40xf32>) -> tensor<2x3x24x40xf64>
  %10 = tosa.equal %9, %hidden : (tensor<2x3x24x40xf64>, tensor<1x1x1x1xf64>) -> tensor<2x3x24x40xi1>
  %11 = tosa.reduce_all %10 axis(3) : (tensor<2x3x24x40xi1>) -> tensor<2x3x24x1xi1>
  %12 = tosa.select %11, %zeros, %8 : (tensor<2x3x24x1xi1>, tensor<2x3x24x40xf32>, tensor<2x3x24x40xf32>) -> tensor<2x3x24x40xf32>
  %13 = tosa.reshape %12, %joined : (tensor<2x3x24x40xf32>, !tosa.shape<3>) -> tensor<6x24x40xf32>
  %14 = tosa.matmul %13, %v, %zero, %zero : (tensor<6x24x40xf32>, tensor<6x40x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<6x24x16xf32>
  return %14 : tensor<6x24x16xf32>
}

// case fixed_point
func.func @main(%x: tensor<1x2x3x2xi16>, %table: tensor<513xi16>, %shift: tensor<1xi8>) -> (tensor<1x2x3x2xi32>, tensor<1x2x3x2xi32>, tensor<1x2x3x2xi16>, tensor<1x3x5x2xi48>, tensor<1x2x3x2xi8>) {
  %0 = tosa.table %x, %table : (tensor<1x2x3x2xi16>, tensor<513xi16>) -> tensor<1x2x3x2xi32>
  %1 = tosa.mul %0, %0, %shift : (tensor<1x2x3x2xi32>, tensor<1x2x3x2xi32>, tensor<1xi8>) -> tensor<1x2x3x2xi32>
  %by = tosa.const values(dense<[[[[0, 3]]]]> : tensor<1x1x1x2xi16>) : () -> tensor<1x1x1x2xi16>
  %2 = tosa.arithmetic_right_shift %x, %by round(true) : (tensor<1x2x3x2xi16>, tensor<1x1x1x2xi16>) -> tensor<1x2x3x2xi16>
  %scale = tosa.const_shape values(dense<[4, 2, 2, 1]> : tensor<4xindex>) : () -> !tosa.shape<4>
  %none = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !tosa.shape<2>
  %3 = tosa.resize %x, %scale, %none, %none mode<BILINEAR> : (tensor<1x2x3x2xi16>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x3x5x2xi48>
  %multiplier = tosa.const values(dense<20000> : tensor<1xi16>) : () -> tensor<1xi16>
  %bits = tosa.const values(dense<22> : tensor<1xi8>) : () -> tensor<1xi8>
  %from = tosa.const values(dense<0> : tensor<1xi16>) : () -> tensor<1xi16>
  %to = tosa.const values(dense<-126> : tensor<1xi8>) : () -> tensor<1xi8>
  %4 = tosa.rescale %x, %multiplier, %bits, %from, %to {input_unsigned = false, output_unsigned = true, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = false} : (tensor<1x2x3x2xi16>, tensor<1xi16>, tensor<1xi8>, tensor<1xi16>, tensor<1xi8>) -> tensor<1x2x3x2xi8>
  return %0, %1, %2, %3, %4 : tensor<1x2x3x2xi32>, tensor<1x2x3x2xi32>, tensor<1x2x3x2xi16>, tensor<1x3x5x2xi48>, tensor<1x2x3x2xi8>
}

// case quantized_layers
!byte = !quant.uniform<i8:f32, 0.25:-7>
func.func @main(%x: tensor<?x9x9x16x!byte>, %w: tensor<32x3x3x16xi8>, %d: tensor<3x3x32x2xi8>, %m: tensor<1x64x48xi8>, %bias: tensor<32xi32>, %multipliers: tensor<32xi32>, %shifts: tensor<32xi8>, %table: tensor<256xi8>, %up: tensor<5x3x3x16xi8>) -> (tensor<?x5x5x32xi8>, tensor<1x?x48xi32>, tensor<?x20x19x5xi32>) {
  %zero = tosa.const values(dense<-7> : tensor<1xi8>) : () -> tensor<1xi8>
  %none = tosa.const values(dense<0> : tensor<1xi8>) : () -> tensor<1xi8>
  %wide = tosa.const values(dense<0> : tensor<1xi32>) : () -> tensor<1xi32>
  %0 = tosa.conv2d %x, %w, %bias, %zero, %none pad([1, 1, 1, 1]) stride([2, 2]) dilation([1, 1]) acc_type(i32) : (tensor<?x9x9x16x!byte>, tensor<32x3x3x16xi8>, tensor<32xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x5x5x32xi32>
  %1 = tosa.rescale %0, %multipliers, %shifts, %wide, %zero scale32(true) rounding_mode<DOUBLE_ROUND> per_channel(true) input_unsigned(false) output_unsigned(false) : (tensor<?x5x5x32xi32>, tensor<32xi32>, tensor<32xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x5x5x32xi8>
  %2 = tosa.depthwise_conv2d %1, %d, %wide, %zero, %none {acc_type = i32, dilation = array<i64: 2, 2>, pad = array<i64: 2, 2, 2, 2>, stride = array<i64: 1, 1>} : (tensor<?x5x5x32xi8>, tensor<3x3x32x2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x5x5x64xi32>
  %multiplier = tosa.const values(dense<1518500250> : tensor<1xi32>) : () -> tensor<1xi32>
  %shift = tosa.const values(dense<38> : tensor<1xi8>) : () -> tensor<1xi8>
  %3 = tosa.rescale %2, %multiplier, %shift, %wide, %none scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(false) : (tensor<?x5x5x64xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x5x5x64xi8>
  %4 = tosa.table %3, %table : (tensor<?x5x5x64xi8>, tensor<256xi8>) -> tensor<?x5x5x64xi8>
  %5 = tosa.max_pool2d %4 kernel([2, 2]) stride([1, 1]) pad([0, 1, 0, 1]) : (tensor<?x5x5x64xi8>) -> tensor<?x5x5x64xi8>
  %6 = tosa.avg_pool2d %5, %none, %zero kernel([3, 3]) stride([1, 1]) pad([1, 1, 1, 1]) acc_type(i32) : (tensor<?x5x5x64xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x5x5x64xi8>
  %rows = tosa.const_shape values(dense<[1, -1, 64]> : tensor<3xindex>) : () -> !tosa.shape<3>
  %7 = tosa.reshape %6, %rows : (tensor<?x5x5x64xi8>, !tosa.shape<3>) -> tensor<1x?x64xi8>
  %8 = tosa.matmul %7, %m, %zero, %zero : (tensor<1x?x64xi8>, tensor<1x64x48xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x?x48xi32>
  %9 = tosa.transpose_conv2d %x, %up, %wide, %zero, %none out_pad([1, 0, -1, 1]) stride([2, 2]) acc_type(i32) : (tensor<?x9x9x16x!byte>, tensor<5x3x3x16xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x20x19x5xi32>
  return %1, %8, %9 : tensor<?x5x5x32xi8>, tensor<1x?x48xi32>, tensor<?x20x19x5xi32>
}

// RUN: tilewright opt %s -o %t && tilewright opt %t | diff %t -
// RUN: FileCheck %s < %t
// RUN: %if mlir-opt %{ mlir-opt %t | tilewright opt - | diff %t - %}
func.func @main() {
  // CHECK: arith.constant 1.000000e-01 : f32
  %short = arith.constant 0.1 : f32
  // CHECK: arith.constant 1.00000012e+00 : f32
  %long = arith.constant 1.0000001 : f32
  // CHECK: arith.constant 3.0000000000000004e-01 : f64
  %double = arith.constant 0.30000000000000004 : f64
  // CHECK: arith.constant -0.000000e+00 : bf16
  %zero = arith.constant -0.0 : bf16
  // CHECK: arith.constant 0xFC00 : f16
  %infinity = arith.constant 0xFC00 : f16
  // CHECK: arith.constant -1 : i8
  %wrapped = arith.constant 255 : i8
  // CHECK: arith.constant -9223372036854775808 : i64
  %least = arith.constant -9223372036854775808 : i64
  // CHECK: arith.constant false
  %flag = arith.constant 0 : i1
  // CHECK: arith.constant dense<true> : vector<4xi1>
  %mask = arith.constant dense<true> : vector<4xi1>
  // CHECK: arith.constant dense<{{\[}}[1.000000e+00], [0x7FC00001]]> : tensor<2x1xf32>
  %payload = arith.constant dense<[[1.0], [0x7FC00001]]> : tensor<2x1xf32>
  // CHECK: arith.constant dense<7> : tensor<1000x3xi16>
  %repeated = arith.constant dense<7> : tensor<1000x3xi16>
  // CHECK: arith.constant dense<> : tensor<0x3xf32>
  %empty = arith.constant dense<> : tensor<0x3xf32>
  return
}

// RUN: tilewright opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @constants
// CHECK-DAG: %[[WRAPPED:.*]] = arith.constant -56 : i8
// CHECK-DAG: %[[UNSIGNED:.*]] = arith.constant 2 : i8
// CHECK-DAG: %[[ROUNDED:.*]] = arith.constant 2.048000e+03 : f16
// CHECK-DAG: %[[FALSE:.*]] = arith.constant false
// CHECK: return %[[WRAPPED]], %[[UNSIGNED]], %[[ROUNDED]], %[[FALSE]]
func.func @constants() -> (i8, i8, f16, i1) {
  %hundred = arith.constant 100 : i8
  %wrapped = arith.addi %hundred, %hundred : i8
  %unsigned = arith.divui %wrapped, %hundred : i8
  %large = arith.constant 2048.0 : f16
  %one = arith.constant 1.0 : f16
  %rounded = arith.addf %large, %one : f16
  %true = arith.constant true
  %false = arith.xori %true, %true : i1
  return %wrapped, %unsigned, %rounded, %false : i8, i8, f16, i1
}

// CHECK-LABEL: @left_alone
// CHECK: arith.divsi
// CHECK: math.powf
func.func @left_alone() -> (i32, f32) {
  %zero = arith.constant 0 : i32
  %undefined = arith.divsi %zero, %zero : i32
  %three = arith.constant 3.0 : f32
  %power = math.powf %three, %three : f32
  return %undefined, %power : i32, f32
}

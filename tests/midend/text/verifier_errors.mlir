// Text that parses, but that a pass could not work on.
// RUN: split-file %s %t
// RUN: not tilewright opt %t/operand-count 2>&1 | FileCheck %t/operand-count
// RUN: not tilewright opt %t/mixed-types 2>&1 | FileCheck %t/mixed-types
// RUN: not tilewright opt %t/float-op 2>&1 | FileCheck %t/float-op
// RUN: not tilewright opt %t/narrowing-extension 2>&1 | FileCheck %t/narrowing-extension
// RUN: not tilewright opt %t/no-return 2>&1 | FileCheck %t/no-return
// RUN: not tilewright opt %t/early-return 2>&1 | FileCheck %t/early-return
// RUN: not tilewright opt %t/outside-function 2>&1 | FileCheck %t/outside-function
// RUN: not tilewright opt %t/same-name 2>&1 | FileCheck %t/same-name
// RUN: not tilewright opt %t/stored-type 2>&1 | FileCheck %t/stored-type
// RUN: not tilewright opt %t/index-type 2>&1 | FileCheck %t/index-type
// RUN: not tilewright opt %t/placeholder 2>&1 | FileCheck %t/placeholder
// RUN: not tilewright opt %t/zero-step 2>&1 | FileCheck %t/zero-step
// RUN: not tilewright opt %t/no-else 2>&1 | FileCheck %t/no-else
// RUN: not tilewright opt %t/missing-attribute 2>&1 | FileCheck %t/missing-attribute
// RUN: not tilewright opt %t/attribute-kind 2>&1 | FileCheck %t/attribute-kind
// RUN: not tilewright opt %t/region-arguments 2>&1 | FileCheck %t/region-arguments
// RUN: not tilewright opt %t/foreign-write 2>&1 | FileCheck %t/foreign-write
// RUN: not tilewright opt %t/combiner 2>&1 | FileCheck %t/combiner
// RUN: not tilewright opt %t/unknown-kernel 2>&1 | FileCheck %t/unknown-kernel
// RUN: not tilewright opt %t/kernel-arguments 2>&1 | FileCheck %t/kernel-arguments
// RUN: not tilewright opt %t/guarded-last 2>&1 | FileCheck %t/guarded-last

//--- operand-count
func.func @f(%x: f32) {
  %0 = arith.addf %x : f32
  return
}
// CHECK: operand-count:2:8: invalid 'arith.addf': it takes 2 operands, but has 1

//--- mixed-types
func.func @f(%x: f32, %y: f16) {
  %0 = arith.addf %x, %y : f32
  return
}
// CHECK: mixed-types:2:8: invalid 'arith.addf': operand 1 must have the type of the result

//--- float-op
func.func @f(%x: i32) {
  %0 = math.exp %x : i32
  return
}
// CHECK: float-op:2:8: invalid 'math.exp': it does not work on i32

//--- narrowing-extension
func.func @f(%x: f32) {
  %0 = arith.extf %x : f32 to f16
  return
}
// CHECK: narrowing-extension:2:8: invalid 'arith.extf': it cannot convert f32 to f16

//--- no-return
func.func @f() {
}
// CHECK: no-return:1:1: invalid 'func.func': its region must end with 'func.return'

//--- early-return
func.func @f() {
  return
  return
}
// CHECK: early-return:2:3: invalid 'func.return': it must end its block

//--- outside-function
%0 = arith.constant 1 : i32
// CHECK: outside-function:1:6: invalid 'arith.constant': it must stand in a function

//--- same-name
func.func @f() {
  return
}
func.func @f() {
  return
}
// CHECK: same-name:4:1: invalid 'func.func': @f is defined twice

//--- stored-type
func.func @f(%m: memref<f32>, %x: f16) {
  memref.store %x, %m[] : memref<f32>
  return
}
// CHECK: stored-type:2:3: invalid 'memref.store': it needs an element

//--- index-type
func.func @f(%m: memref<4xf32>, %i: i32) {
  %0 = memref.load %m[%i] : memref<4xf32>
  return
}
// CHECK: index-type:2:8: invalid 'memref.load': operand 0 must be followed by 1 indices

//--- placeholder
func.func @f(%i: index) {
  %0 = tw.index d0 + d1 (%i)
  return
}
// CHECK: placeholder:2:8: invalid 'tw.index': 'value' names a variable that is neither

//--- zero-step
func.func @f() {
  %0 = arith.constant 0 : index
  scf.for %i = %0 to %0 step %0 {
  }
  return
}
// CHECK: zero-step:3:3: invalid 'scf.for': its step must be positive

//--- no-else
func.func @f(%c: i1) {
  %0 = scf.if %c -> i1 {
    scf.yield %c : i1
  }
  return
}
// CHECK: no-else:2:8: invalid 'scf.if': both branches must yield

//--- missing-attribute
func.func @f(%i: i64) {
  %0 = tw.checked_index %i : index
  return
}
// CHECK: missing-attribute:2:8: invalid 'tw.checked_index': it needs the attribute 'limit'

//--- attribute-kind
func.func @f() {
  tw.async_wait {pending = "all"}
  return
}
// CHECK: attribute-kind:2:3: invalid 'tw.async_wait': 'pending' holds the wrong kind of value

//--- region-arguments
func.func @f(%t: tensor<4xf32>) {
  %0 = tw.map outs(%t : tensor<4xf32>) {extents = [4]} (%i, %j) {
  }
  return
}
// CHECK: region-arguments:2:8: invalid 'tw.map': region 0 must take 1 indices

//--- foreign-write
func.func @f(%t: tensor<4xf32>, %u: tensor<4xf32>, %x: f32) {
  %0 = tw.map outs(%t : tensor<4xf32>) {extents = [4]} (%i) {
    tw.write %x, %u[%i]
  }
  return
}
// CHECK: foreign-write:3:5: invalid 'tw.write': it must write to a destination of its core op

//--- combiner
func.func @f(%x: f32) {
  %0 = tw.reduce {combiner = "arith.subf", extents = [2]} (%i) {
    tw.yield %x : f32
  } : f32
  return
}
// CHECK: combiner:2:8: invalid 'tw.reduce': 'arith.subf' cannot combine values of type f32

//--- unknown-kernel
func.func @f() {
  tw.dispatch {variants = [@k]}
  return
}
// CHECK: unknown-kernel:2:3: invalid 'tw.dispatch': kernel @k does not exist

//--- kernel-arguments
gpu.func @k(%m: memref<4xf32>) kernel {
  gpu.return
}
func.func @f(%m: memref<4xi32>) {
  tw.dispatch %m {variants = [@k]}
  return
}
// CHECK: kernel-arguments:5:3: invalid 'tw.dispatch': kernel @k takes another type as argument 0

//--- guarded-last
gpu.func @k(%m: memref<4xf32>) kernel attributes {guard = 0} {
  gpu.return
}
func.func @f(%m: memref<4xf32>) {
  tw.dispatch %m {variants = [@k]}
  return
}
// CHECK: guarded-last:5:3: invalid 'tw.dispatch': kernel @k is the last variant

// Each mistake is reported at its line and column.
// RUN: split-file %s %t
// RUN: not tilewright opt %t/caret 2>&1 | FileCheck --strict-whitespace %t/caret
// RUN: not tilewright opt %t/unknown-op 2>&1 | FileCheck %t/unknown-op
// RUN: not tilewright opt %t/defined-twice 2>&1 | FileCheck %t/defined-twice
// RUN: not tilewright opt %t/out-of-scope 2>&1 | FileCheck %t/out-of-scope
// RUN: not tilewright opt %t/wrong-layout 2>&1 | FileCheck %t/wrong-layout
// RUN: not tilewright opt %t/index-count 2>&1 | FileCheck %t/index-count
// RUN: not tilewright opt %t/bare-size 2>&1 | FileCheck %t/bare-size
// RUN: not tilewright opt %t/undeclared-symbol 2>&1 | FileCheck %t/undeclared-symbol
// RUN: not tilewright opt %t/zero-divisor 2>&1 | FileCheck %t/zero-divisor
// RUN: not tilewright opt %t/overflow 2>&1 | FileCheck %t/overflow
// RUN: not tilewright opt %t/wide-constant 2>&1 | FileCheck %t/wide-constant
// RUN: not tilewright opt %t/short-list 2>&1 | FileCheck %t/short-list
// RUN: not tilewright opt %t/lost-constant 2>&1 | FileCheck %t/lost-constant
// RUN: not tilewright opt %t/result-types 2>&1 | FileCheck %t/result-types

//--- caret
func.func @f(%x: f32) {
  %0 = arith.addf %x, %y : f32
  return
}
// CHECK: caret:2:23: '%y' is not defined here
// CHECK-NEXT: {{^}}  %0 = arith.addf %x, %y : f32
// CHECK-NEXT: {{^                      \^$}}

//--- unknown-op
func.func @f(%x: f32) {
  %0 = complex.abs %x : f32
  return
}
// CHECK: unknown-op:2:8: the op 'complex.abs' is not supported

//--- defined-twice
func.func @f(%x: f32) {
  %x = arith.negf %x : f32
  return
}
// CHECK: defined-twice:2:3: '%x' is defined twice

//--- out-of-scope
func.func @f(%x: f32, %c: i1) {
  scf.if %c {
    %0 = arith.negf %x : f32
  }
  %1 = arith.negf %0 : f32
  return
}
// CHECK: out-of-scope:5:19: '%0' is not defined here

//--- wrong-layout
func.func @f(%m: memref<4xf32, strided<[2]>>, %i: index) {
  %0 = memref.load %m[%i] : memref<4xf32>
  return
}
// CHECK: wrong-layout:2:29: this says memref<4xf32>, but the value has type memref<4xf32, strided<[2]>>

//--- index-count
func.func @f(%m: memref<4x4xf32>, %i: index) {
  %0 = memref.load %m[%i] : memref<4x4xf32>
  return
}
// CHECK: index-count:2:23: expected 2 indices, found 1

//--- bare-size
func.func @f(%n: index) {
  %0 = tensor.empty() : tensor<?xf32>
  return
}
// CHECK: bare-size:2:25: this type needs a #tw.shape<>

//--- undeclared-symbol
func.func @f() {
  %0 = tw.index s0 + 1
  return
}
// CHECK: undeclared-symbol:2:17: 's0' is not among the module's tw.symbols

//--- zero-divisor
func.func @f(%i: index) {
  %0 = tw.index d0 mod 0 (%i)
  return
}
// CHECK: zero-divisor:2:24: a divisor must be positive

//--- overflow
func.func @f() {
  %0 = tw.index 9223372036854775807 * 2
  return
}
// CHECK: overflow:2:{{[0-9]+}}: a size or an index overflows 64 bits

//--- wide-constant
func.func @f() {
  %0 = arith.constant 256 : i8
  return
}
// CHECK: wide-constant:2:23: this number does not fit i8

//--- short-list
func.func @f() {
  %0 = arith.constant dense<[1, 2]> : tensor<3xi32>
  return
}
// CHECK: short-list:2:29: this list has 2 items, but the type says 3

//--- lost-constant
func.func @f() {
  %0 = arith.constant dense_resource<weights> : tensor<3xi32>
  return
}
// CHECK: lost-constant:2:{{.*}}constants/weights.bin: cannot open

//--- result-types
func.func @f(%x: f32) -> f32 {
  return
}
// CHECK: result-types:1:23: expected 0 result types, to match 'func.return'

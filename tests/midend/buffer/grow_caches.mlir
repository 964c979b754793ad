// RUN: tilewright opt %s --place-outputs --grow-caches | tilewright opt - | FileCheck %s

// CHECK: tw.branch
// CHECK: %[[PLACED:.*]] = tw.place %arg2, %[[SLOT:[0-9]+]]
// CHECK: tw.grow %arg0, %[[PLACED]] {dim = 1, from = s0, symbols = [s2, s3, s4]}
// CHECK-NEXT: tw.branch {condition = s4 - 1}
// CHECK-NEXT: tw.map {extents = [2, 1, 4]}
// CHECK-NOT: scf.if
// CHECK: tw.map {extents = [2, s0 + 1, 4]}
// CHECK: %[[OTHER:.*]] = tw.place %arg2, %[[SLOT]]
// CHECK-NEXT: memref.copy %arg1, %[[OTHER]]
// CHECK-NOT: tw.fetch
module attributes {tw.level = "buffer", tw.symbols = [#tw.symbol<s0, min = 0>, #tw.symbol<s1, min = 0>]} {
  func.func @main(%past: memref<2x?x4xf32, #tw.shape<2, s0, 4>>, %x: memref<2x1x4xf32>,
                  %out: memref<2x?x4xf32, #tw.shape<2, s1, 4>>)
      attributes {tw.input_names = ["past", "x"], tw.input_dtypes = [1, 1], tw.output_names = ["present"],
                  tw.output_dtypes = [1]} {
    %slot = tw.slot : memref<i8>
    tw.branch {condition = s0 - 1} () {
      %size = tw.index s0 + 1
      %y = memref.alloc(%size) : memref<2x?x4xf32, #tw.shape<2, s0 + 1, 4>>
      tw.map {extents = [2, s0 + 1, 4]} (%h, %r, %c) {
        %length = tw.index s0
        %is_old = arith.cmpi slt, %r, %length : index
        %v = scf.if %is_old -> (f32) {
          %old = memref.load %past[%h, %r, %c] : memref<2x?x4xf32>
          scf.yield %old : f32
        } else {
          %row = tw.index d0 - s0 (%r)
          %new = memref.load %x[%h, %row, %c] : memref<2x1x4xf32>
          scf.yield %new : f32
        }
        memref.store %v, %y[%h, %r, %c] : memref<2x?x4xf32>
      }
      tw.keep %slot, %y
    } () {
      tw.keep %slot, %x
    }
    tw.slot_sizes %slot {axes = [1], symbols = [s1]}
    tw.fetch %slot, %out
    return
  }
}

// RUN: tilewright opt %s --share-kernels --outline-kernels | FileCheck %s

// Eight copies of a row each become one kernel. The load and the store move by different steps.
// CHECK: #tw.symbol<s0, "an offset", max = 14, divisor = 2>, #tw.symbol<s1, "an offset", max = 7>
// CHECK: tw.dispatch {{.*}} offset_values = [0, 0], offsets = [s0, s1], {{.*}} variants = [@map_0]
// CHECK: tw.dispatch {{.*}} offset_values = [14, 7], offsets = [s0, s1], {{.*}} variants = [@map_0]
// CHECK: gpu.func @map_0
// CHECK: tw.index s0 + 1
// CHECK-NOT: gpu.func
func.func @main(%a: memref<16x4xf32>, %b: memref<8x4xf32>) {
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 1 : index
    %to = arith.constant 0 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 3 : index
    %to = arith.constant 1 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 5 : index
    %to = arith.constant 2 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 7 : index
    %to = arith.constant 3 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 9 : index
    %to = arith.constant 4 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 11 : index
    %to = arith.constant 5 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 13 : index
    %to = arith.constant 6 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  tw.map {extents = [4]} (%i) {
    %from = arith.constant 15 : index
    %to = arith.constant 7 : index
    %v = memref.load %a[%from, %i] : memref<16x4xf32>
    memref.store %v, %b[%to, %i] : memref<8x4xf32>
  }
  return
}

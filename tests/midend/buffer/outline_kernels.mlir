// RUN: tilewright opt %s --outline-kernels | FileCheck %s

// The first two maps share a kernel. The third names one buffer twice, so it takes one argument.
// CHECK: tw.dispatch %arg0, %arg1 {bytes = 64, flops = 8, nodes = ["first", "scale"], stored = [1], stored_by = ["first"], variants = [@map_0]} loc("first")
// CHECK: tw.dispatch %arg1, %arg0 {{.*}} variants = [@map_0]} loc("second")
// CHECK: tw.dispatch %arg0 {{.*}} variants = [@map_1]}
// CHECK: gpu.func @map_0({{.*}}read_only = [1, 0]
// CHECK-NEXT: arith.constant 2.0
// CHECK-NEXT: tw.map
// CHECK: gpu.func @map_1({{.*}}read_only = [0]
// CHECK-NOT: gpu.func
func.func @main(%a: memref<8xf32>, %b: memref<8xf32>) {
  %two = arith.constant 2.0 : f32
  tw.map {extents = [8]} (%i) {
    %v = memref.load %a[%i] : memref<8xf32>
    %w = arith.mulf %v, %two : f32 loc("scale")
    memref.store %w, %b[%i] : memref<8xf32>
  } loc("first")
  tw.map {extents = [8]} (%i) {
    %own_two = arith.constant 2.0 : f32
    %v = memref.load %b[%i] : memref<8xf32>
    %w = arith.mulf %v, %own_two : f32
    memref.store %w, %a[%i] : memref<8xf32>
  } loc("second")
  tw.map {extents = [8]} (%i) {
    %v = memref.load %a[%i] : memref<8xf32>
    %w = arith.mulf %v, %two : f32
    memref.store %w, %a[%i] : memref<8xf32>
  }
  return
}

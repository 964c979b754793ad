// RUN: tilewright opt %s --buffer-results-to-out-params | FileCheck %s

// CHECK: @main(%arg0: memref<f32>, %arg1: memref<f32>, %arg2: memref<f32>, %arg3: memref<f32>, %arg4: memref<f32>) {
// CHECK-NOT: memref.alloc
// CHECK: %[[WEIGHT:.*]] = tw.weight
// CHECK: memref.store %{{.*}}, %arg1
// CHECK-NEXT: memref.copy %arg0, %arg2 {reason = "the result is an input"}
// CHECK-NEXT: memref.copy %arg1, %arg3 {reason = "the value is returned more than once"}
// CHECK-NEXT: memref.copy %[[WEIGHT]], %arg4 {reason = "the result is a constant"}
// CHECK-NEXT: return{{$}}
func.func @main(%x: memref<f32>) -> (memref<f32>, memref<f32>, memref<f32>, memref<f32>) {
  %y = memref.alloc() : memref<f32>
  %w = tw.weight dense<1.0> : memref<f32>
  %v = memref.load %x[] : memref<f32>
  memref.store %v, %y[] : memref<f32>
  return %y, %x, %y, %w : memref<f32>, memref<f32>, memref<f32>, memref<f32>
}

// RUN: tilewright opt %s --dce --cse --loop-invariant-code-motion --one-shot-bufferize | FileCheck %s

// The first update must copy %a, which the second still needs. The second takes %a's buffer, and keeps the
// result that it only reads back.
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: %[[B:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %[[A]], %[[B]]
// CHECK: scf.for
// CHECK-NEXT: memref.load %[[B]]
// CHECK: memref.store %{{.*}}, %[[B]]
// CHECK: %[[SCRATCH:.*]] = memref.alloc
// CHECK-NOT: memref.copy
// CHECK: memref.store %{{.*}}, %[[SCRATCH]]
// CHECK: memref.load %[[SCRATCH]]
// CHECK: memref.store %{{.*}}, %[[A]]
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %e0 = tensor.empty() : tensor<8xf32>
  %a = tw.map outs(%e0 : tensor<8xf32>) {extents = [8]} (%i) {
    %v = tensor.extract %x[%i] : tensor<8xf32>
    tw.write %v, %e0[%i]
  }
  %b = tw.map outs(%a : tensor<8xf32>) {extents = [4], updates = 1} (%i) {
    scf.for %k = %c0 to %c3 step %c1 {
      %v = "tw.read"(%a, %i) : (tensor<8xf32>, index) -> f32
      %w = arith.addf %v, %v : f32
      tw.write %w, %a[%i]
    }
  }
  %e1 = tensor.empty() : tensor<2xf32>
  %c, %scratch = tw.map outs(%a, %e1 : tensor<8xf32>, tensor<2xf32>) {extents = [2], updates = 1} (%i) {
    %v = tensor.extract %b[%i] : tensor<8xf32>
    tw.write %v, %e1[%i]
    %w = "tw.read"(%e1, %i) : (tensor<2xf32>, index) -> f32
    tw.write %w, %a[%i]
  }
  return %c : tensor<8xf32>
}

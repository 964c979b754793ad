// RUN: tilewright opt %s --one-shot-bufferize=bufferize-function-boundaries | FileCheck %s

// CHECK-LABEL: @reads_where_it_writes
// CHECK-NOT: memref.alloc
// CHECK: memref.load %arg0
// CHECK: memref.store %{{.*}}, %arg0
// CHECK: return %arg0
func.func @reads_where_it_writes(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = tw.map outs(%x : tensor<8xf32>) {extents = [8]} (%i) {
    %v = tensor.extract %x[%i] : tensor<8xf32>
    tw.write %v, %x[%i]
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @reads_elsewhere
// CHECK: %[[NEW:.*]] = memref.alloc() {reason = "tw.map 'reverse' would overwrite elements that it has yet to read"}
// CHECK-NOT: memref.copy
// CHECK: memref.load %arg0
// CHECK: memref.store %{{.*}}, %[[NEW]]
func.func @reads_elsewhere(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = tw.map outs(%x : tensor<8xf32>) {extents = [8]} (%i) {
    %j = tw.index 7 - d0 (%i)
    %v = tensor.extract %x[%j] : tensor<8xf32>
    tw.write %v, %x[%i]
  } loc("reverse")
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @reads_in_a_reduction
// CHECK: memref.alloc() {reason
func.func @reads_in_a_reduction(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = tw.map outs(%x : tensor<8xf32>) {extents = [8]} (%i) {
    %sum = tw.reduce {combiner = "arith.addf", extents = [3]} (%k) {
      %v = tensor.extract %x[%i] : tensor<8xf32>
      tw.yield %v : f32
    } : f32
    tw.write %sum, %x[%i]
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @old_value_is_read_later
// CHECK: %[[NEW:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %arg0, %[[NEW]] {reason = "tensor.insert 'write' would overwrite a value that tensor.extract 'read' reads later"}
// CHECK-NEXT: memref.store %arg1, %[[NEW]]
// CHECK-NEXT: memref.load %arg0
// CHECK-NEXT: memref.store %{{.*}}, %[[NEW]]
func.func @old_value_is_read_later(%x: tensor<8xf32>, %v: f32, %i: index) -> tensor<8xf32> {
  %y = tensor.insert %v into %x[%i] : tensor<8xf32> loc("write")
  %old = tensor.extract %x[%i] : tensor<8xf32> loc("read")
  %z = tensor.insert %old into %y[%i] : tensor<8xf32>
  return %z : tensor<8xf32>
}

// CHECK-LABEL: @constants_are_read_only
// CHECK: %[[WEIGHT:.*]] = tw.weight
// CHECK: memref.copy %[[WEIGHT]], {{.*}} would overwrite a constant
func.func @constants_are_read_only(%v: f32, %i: index) -> tensor<2xf32> {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = tensor.insert %v into %w[%i] : tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @one_empty_for_two_results
// CHECK-NEXT: %[[FIRST:.*]] = memref.alloc()
// CHECK-NEXT: memref.store %arg0, %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.*]] = memref.alloc()
// CHECK-NEXT: memref.store %arg0, %[[SECOND]]
func.func @one_empty_for_two_results(%v: f32) -> (tensor<f32>, tensor<f32>) {
  %e = tensor.empty() : tensor<f32>
  %a = tensor.insert %v into %e[] : tensor<f32>
  %b = tensor.insert %v into %e[] : tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}

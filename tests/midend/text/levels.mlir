// RUN: split-file %s %t
// RUN: tilewright opt %t/upstream --one-shot-bufferize | FileCheck %t/upstream
// RUN: tilewright opt %t/named | FileCheck %t/named -DLEVEL=tensor
// RUN: tilewright opt %t/named --one-shot-bufferize | FileCheck %t/named -DLEVEL=buffer
// RUN: tilewright opt %t/upstream --generate-kernels | FileCheck %t/named -DLEVEL=kernel
// RUN: not tilewright opt %t/named --plan-memory 2>&1 | FileCheck %t/named --check-prefix=EARLY
// RUN: not tilewright opt %t/named --one-shot-bufferize --fuse-elementwise 2>&1 | FileCheck %t/named --check-prefix=LATE
// RUN: not tilewright opt %t/named --one-shot-bufferize --vectorize 2>&1 | FileCheck %t/named --check-prefix=SKIPPED
// RUN: not tilewright opt %t/own-op 2>&1 | FileCheck %t/own-op
// RUN: not tilewright opt %t/open-size 2>&1 | FileCheck %t/open-size
// RUN: not tilewright opt %t/tensor 2>&1 | FileCheck %t/tensor
// RUN: not tilewright opt %t/upstream-op 2>&1 | FileCheck %t/upstream-op
// RUN: not tilewright opt %t/unknown 2>&1 | FileCheck %t/unknown

//--- upstream
// CHECK: module {
// CHECK-NOT: tw.
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

//--- named
// CHECK: tw.level = "[[LEVEL]]"
// EARLY: the pass 'plan-memory' takes a module at the buffer level, but this one is at the tensor level
// LATE: the pass 'fuse-elementwise' takes a module at the tensor level, but this one is at the buffer level
// SKIPPED: the pass 'vectorize' takes a module at the kernel level, but this one is at the buffer level
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> attributes {tw.input_names = ["x"], tw.input_dtypes = [1]} {
  %e = tensor.empty() : tensor<4xf32>
  %y = tw.map outs(%e : tensor<4xf32>) {extents = [4]} (%i) {
    %v = tensor.extract %x[%i] : tensor<4xf32>
    tw.write %v, %e[%i]
  }
  return %y : tensor<4xf32>
}

//--- own-op
// CHECK: invalid 'tw.index': a module at the upstream level cannot hold it
module attributes {tw.level = "upstream"} {
  func.func @main(%i: index) -> index {
    %j = tw.index d0 * 2 (%i)
    return %j : index
  }
}

//--- open-size
// CHECK: invalid 'memref.copy': its operands must have one shape
module attributes {tw.level = "tensor"} {
  func.func @main(%x: memref<?xf32>, %y: memref<?xf32>) {
    memref.copy %x, %y : memref<?xf32> to memref<?xf32>
    return
  }
}

//--- tensor
// CHECK: invalid 'tensor.empty': a module at the buffer level cannot hold it
module attributes {tw.level = "buffer"} {
  func.func @main() {
    %e = tensor.empty() : tensor<4xf32>
    return
  }
}

//--- upstream-op
// CHECK: invalid 'math.rsqrt': a module at the kernel level cannot hold it
module attributes {tw.level = "kernel"} {
  func.func @main(%x: f32) -> f32 {
    %y = math.rsqrt %x : f32
    return %y : f32
  }
}

//--- unknown
// CHECK: 'tw.level' must be upstream, mixed, tensor, buffer or kernel
module attributes {tw.level = "graph"} {
}

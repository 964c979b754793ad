// RUN: not tilewright opt %s --one-shot-bufferize 2>&1 | FileCheck %s
// CHECK: cannot bufferize a tensor that 'scf.if' gives
func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>, %c: i1) -> tensor<8xf32> {
  %z = scf.if %c -> (tensor<8xf32>) {
    scf.yield %x : tensor<8xf32>
  } else {
    scf.yield %y : tensor<8xf32>
  }
  return %z : tensor<8xf32>
}

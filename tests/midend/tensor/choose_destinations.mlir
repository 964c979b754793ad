// RUN: tilewright opt %s --choose-destinations | FileCheck %s

// An argument is never offered, nor is %a while it has a later reader, nor %b where it is read reversed.
// CHECK: %[[E0:.*]] = tensor.empty
// CHECK-NEXT: %[[A:.*]] = tw.map outs(%[[E0]] :
// CHECK: %[[E1:.*]] = tensor.empty
// CHECK-NEXT: tw.map outs(%[[E1]] :
// CHECK-NOT: tensor.empty
// CHECK: tw.map outs(%[[A]] :
// CHECK: tw.write %{{.*}}, %[[A]][
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %e0 = tensor.empty() : tensor<8xf32>
  %a = tw.map outs(%e0 : tensor<8xf32>) {extents = [8]} (%i) {
    %v = tensor.extract %x[%i] : tensor<8xf32>
    tw.write %v, %e0[%i]
  }
  %e1 = tensor.empty() : tensor<8xf32>
  %b = tw.map outs(%e1 : tensor<8xf32>) {extents = [8]} (%i) {
    %v = tensor.extract %a[%i] : tensor<8xf32>
    tw.write %v, %e1[%i]
  }
  %e2 = tensor.empty() : tensor<8xf32>
  %c = tw.map outs(%e2 : tensor<8xf32>) {extents = [8]} (%i) {
    %j = tw.index 7 - d0 (%i)
    %v = tensor.extract %b[%j] : tensor<8xf32>
    %residual = tensor.extract %a[%i] : tensor<8xf32>
    %sum = arith.addf %v, %residual : f32
    tw.write %sum, %e2[%i]
  }
  return %c : tensor<8xf32>
}

// RUN: tilewright opt %s --fold-scales --dce --target cpu:avx2 --choose-layouts --pack-weights --dce --fold-constants --dce | FileCheck %s
// The scale goes into the packed weights, and the product is stored with its columns innermost.
// CHECK-DAG: arith.constant dense<{{\[\[\[}}2.000000e+00, 3.000000e+01, 0.000000e+00{{.*}}[4.000000e+00, 4.000000e+01, 0.000000e+00{{.*}} : tensor<1x2x16xf32>
// CHECK: tw.contract outs(%[[OUT:.*]] : tensor<9x2xf32>) {{.*}}packed = 16
// CHECK: epilogue(%[[M:.*]], %[[N:.*]], %{{.*}}: f32)
// CHECK-NOT: arith.mulf
// CHECK: tw.write %{{.*}}, %[[OUT]][%[[M]], %[[N]]]
// CHECK: tw.map
module {
  func.func @main(%x: tensor<9x2xf32>) -> tensor<2x9xf32> {
    %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
    %s = arith.constant dense<[2.0, 10.0]> : tensor<2xf32>
    %e0 = tensor.empty() : tensor<2x9xf32>
    %c = tw.contract outs(%e0 : tensor<2x9xf32>) {batch = [], columns = [2], depth = [2], rows = [9]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<9x2xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %w[%n, %k] : tensor<2x2xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      %0 = tensor.extract %s[%n] : tensor<2xf32>
      %1 = arith.mulf %sum, %0 : f32
      tw.write %1, %e0[%n, %m]
    }
    %e1 = tensor.empty() : tensor<2x9xf32>
    %y = tw.map outs(%e1 : tensor<2x9xf32>) {extents = [2, 9]} (%i, %j) {
      %0 = tensor.extract %c[%i, %j] : tensor<2x9xf32>
      tw.write %0, %e1[%i, %j]
    }
    return %y : tensor<2x9xf32>
  }
}

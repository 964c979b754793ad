// RUN: tilewright opt %s --target cuda:sm_80 --split-depth | FileCheck %s
module {
  // CHECK-LABEL: @few_results
  // CHECK: %[[PARTS:.*]] = tw.contract outs(%{{.*}} : tensor<8x32x64xf32>) {batch = [8], columns = [64], depth = [256], rows = [32]}
  // CHECK: tw.map {{.*}} {extents = [32, 64]}
  // CHECK-NEXT: %[[SUM:.*]] = tw.reduce {combiner = "arith.addf", extents = [8]}
  // CHECK-NEXT: tensor.extract %[[PARTS]]
  // CHECK: math.tanh %[[SUM]]
  func.func @few_results(%x: tensor<32x2048xf32>, %w: tensor<2048x64xf32>) -> tensor<32x64xf32> {
    %empty = tensor.empty() : tensor<32x64xf32>
    %y = tw.contract outs(%empty : tensor<32x64xf32>) {batch = [], columns = [64], depth = [2048], rows = [32]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<32x2048xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %w[%k, %n] : tensor<2048x64xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      %0 = math.tanh %sum : f32
      tw.write %0, %empty[%m, %n]
    }
    return %y : tensor<32x64xf32>
  }
  // CHECK-LABEL: @enough_results
  // CHECK: tw.contract {{.*}} {batch = [], columns = [2048], depth = [2048], rows = [2048]}
  // CHECK-NOT: tw.map
  func.func @enough_results(%x: tensor<2048x2048xf32>) -> tensor<2048x2048xf32> {
    %empty = tensor.empty() : tensor<2048x2048xf32>
    %y = tw.contract outs(%empty : tensor<2048x2048xf32>) {batch = [], columns = [2048], depth = [2048], rows = [2048]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<2048x2048xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%k, %n] : tensor<2048x2048xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %empty[%m, %n]
    }
    return %y : tensor<2048x2048xf32>
  }
}

// RUN: tilewright opt %s --target cuda:sm_80 --split-depth | FileCheck %s
module {
  // Each of the two reads adds up the parts, and the map writes the total as a second result.
  // CHECK-LABEL: @normalized
  // CHECK: %[[PARTS:.*]] = tw.contract outs(%{{.*}} : tensor<4x32x32xf32>)
  // CHECK-NOT: tw.reduce
  // CHECK: %[[BOTH:.*]]:2 = tw.map
  // CHECK-NEXT: tw.reduce {combiner = "arith.addf", extents = [32]}
  // CHECK-COUNT-4: tensor.extract %[[PARTS]]
  // CHECK: math.tanh
  // CHECK-COUNT-4: tensor.extract %[[PARTS]]
  // CHECK: %[[TOTAL:.*]] = math.tanh
  // CHECK: tw.write %[[TOTAL]]
  // CHECK-NOT: tw.map
  // CHECK: return %[[BOTH]]#0, %[[BOTH]]#1
  func.func @normalized(%x: tensor<32x1024xf32>) -> (tensor<32x32xf32>, tensor<32x32xf32>) {
    %empty = tensor.empty() : tensor<32x32xf32>
    %y = tw.contract outs(%empty : tensor<32x32xf32>) {batch = [], columns = [32], depth = [1024], rows = [32]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<32x1024xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%n, %k] : tensor<32x1024xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      %0 = math.tanh %sum : f32
      tw.write %0, %empty[%m, %n]
    }
    %other = tensor.empty() : tensor<32x32xf32>
    %z = tw.map outs(%other : tensor<32x32xf32>) {extents = [32, 32]} (%m, %n) {
      %row = tw.reduce {combiner = "arith.addf", extents = [32]} (%k) {
        %0 = tensor.extract %y[%m, %k] : tensor<32x32xf32>
        tw.yield %0 : f32
      } : f32
      %1 = tensor.extract %y[%m, %n] : tensor<32x32xf32>
      %2 = arith.divf %1, %row : f32
      tw.write %2, %other[%m, %n]
    }
    return %z, %y : tensor<32x32xf32>, tensor<32x32xf32>
  }
  // This reduction runs for each element, and not once for each row.
  // CHECK-LABEL: @reduced_at_each_point
  // CHECK: tw.contract
  // CHECK: %[[TOTAL:.*]] = tw.map
  // CHECK-NEXT: tw.reduce {combiner = "arith.addf", extents = [4]}
  // CHECK: tw.map
  // CHECK-COUNT-3: tensor.extract %[[TOTAL]]
  func.func @reduced_at_each_point(%x: tensor<32x1024xf32>) -> tensor<32x32xf32> {
    %empty = tensor.empty() : tensor<32x32xf32>
    %y = tw.contract outs(%empty : tensor<32x32xf32>) {batch = [], columns = [32], depth = [1024], rows = [32]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<32x1024xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%n, %k] : tensor<32x1024xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %empty[%m, %n]
    }
    %other = tensor.empty() : tensor<32x32xf32>
    %z = tw.map outs(%other : tensor<32x32xf32>) {extents = [32, 32]} (%m, %n) {
      %distance = tw.reduce {combiner = "arith.addf", extents = [32]} (%k) {
        %0 = tensor.extract %y[%m, %k] : tensor<32x32xf32>
        %1 = tensor.extract %y[%n, %k] : tensor<32x32xf32>
        %2 = arith.subf %0, %1 : f32
        tw.yield %2 : f32
      } : f32
      %3 = tensor.extract %y[%m, %n] : tensor<32x32xf32>
      %4 = arith.divf %3, %distance : f32
      tw.write %4, %other[%m, %n]
    }
    return %z : tensor<32x32xf32>
  }
}

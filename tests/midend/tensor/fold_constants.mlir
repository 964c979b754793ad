// RUN: tilewright opt %s --fold-constants | FileCheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: %[[Y:.*]] = arith.constant dense<[9, 4, 1]>
// CHECK-NEXT: return %[[Y]]
func.func @chain() -> tensor<3xi32> {
  %w = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %e = tensor.empty() : tensor<3xi32>
  %squares = tw.map outs(%e : tensor<3xi32>) {extents = [3]} (%i) {
    %v = tensor.extract %w[%i] : tensor<3xi32>
    %square = arith.muli %v, %v : i32
    tw.write %square, %e[%i]
  }
  %y = tw.map outs(%e : tensor<3xi32>) {extents = [3]} (%i) {
    %j = tw.index 2 - d0 (%i)
    %v = tensor.extract %squares[%j] : tensor<3xi32>
    tw.write %v, %e[%i]
  }
  return %y : tensor<3xi32>
}

// CHECK-LABEL: @large_fill_stays_unless_forced
// CHECK: tw.map {{.*}} {extents = [300000]}
// CHECK-NOT: tw.map
// CHECK: arith.constant {{.*}} : tensor<300000xf32>
func.func @large_fill_stays_unless_forced() -> (tensor<300000xf32>, tensor<300000xf32>) {
  %one = arith.constant 1.0 : f32
  %e = tensor.empty() : tensor<300000xf32>
  %kept = tw.map outs(%e : tensor<300000xf32>) {extents = [300000]} (%i) {
    tw.write %one, %e[%i]
  }
  %forced = tw.map outs(%e : tensor<300000xf32>) {extents = [300000], fold = 1} (%i) {
    tw.write %one, %e[%i]
  }
  return %kept, %forced : tensor<300000xf32>, tensor<300000xf32>
}

// CHECK-LABEL: @bad_index_is_left_for_the_run
// CHECK: tw.checked_index
func.func @bad_index_is_left_for_the_run() -> tensor<2xi64> {
  %w = arith.constant dense<[1, 2]> : tensor<2xi64>
  %e = tensor.empty() : tensor<2xi64>
  %y = tw.map outs(%e : tensor<2xi64>) {extents = [2]} (%i) {
    %id = tensor.extract %w[%i] : tensor<2xi64>
    %j = tw.checked_index %id {limit = 2} : index
    %v = tensor.extract %w[%j] : tensor<2xi64>
    tw.write %v, %e[%i]
  }
  return %y : tensor<2xi64>
}

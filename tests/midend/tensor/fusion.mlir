// RUN: tilewright opt %s --inline-views --fuse-epilogues --fuse-producers --canonicalize --dce | FileCheck %s
module {
  // CHECK-LABEL: @epilogue_through_a_transpose
  // CHECK: tw.contract outs(%[[OUT:.*]] : tensor<32x8xf32>)
  // CHECK: epilogue(%[[M:.*]], %[[N:.*]], %[[SUM:.*]]: f32)
  // CHECK-NEXT: %[[V:.*]] = math.tanh %[[SUM]]
  // CHECK-NEXT: tw.write %[[V]], %[[OUT]][%[[N]], %[[M]]]
  // CHECK-NOT: tw.map
  func.func @epilogue_through_a_transpose(%x: tensor<8x4xf32>, %w: tensor<4x32xf32>) -> tensor<32x8xf32> {
    %e0 = tensor.empty() : tensor<8x32xf32>
    %c = tw.contract outs(%e0 : tensor<8x32xf32>) {batch = [], columns = [32], depth = [4], rows = [8]} lhs(%m, %k) {
      %0 = tensor.extract %x[%m, %k] : tensor<8x4xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %w[%k, %n] : tensor<4x32xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %e0[%m, %n]
    }
    %e1 = tensor.empty() : tensor<32x8xf32>
    %t = tw.map outs(%e1 : tensor<32x8xf32>) {extents = [32, 8]} (%i, %j) {
      %0 = tensor.extract %c[%j, %i] : tensor<8x32xf32>
      tw.write %0, %e1[%i, %j]
    }
    %e2 = tensor.empty() : tensor<32x8xf32>
    %y = tw.map outs(%e2 : tensor<32x8xf32>) {extents = [32, 8]} (%i, %j) {
      %0 = tensor.extract %t[%i, %j] : tensor<32x8xf32>
      %1 = math.tanh %0 : f32
      tw.write %1, %e2[%i, %j]
    }
    return %y : tensor<32x8xf32>
  }

  // CHECK-LABEL: @reduction_joins_its_row
  // CHECK: tw.map {{.*}} {extents = [64, 100]}
  // CHECK: tw.reduce
  // CHECK-NOT: tw.map
  func.func @reduction_joins_its_row(%x: tensor<64x100xf32>) -> tensor<64x100xf32> {
    %e0 = tensor.empty() : tensor<64xf32>
    %most = tw.map outs(%e0 : tensor<64xf32>) {extents = [64]} (%i) {
      %0 = tw.reduce {combiner = "arith.maximumf", extents = [100]} (%k) {
        %1 = tensor.extract %x[%i, %k] : tensor<64x100xf32>
        tw.yield %1 : f32
      } : f32
      tw.write %0, %e0[%i]
    }
    %e1 = tensor.empty() : tensor<64x100xf32>
    %y = tw.map outs(%e1 : tensor<64x100xf32>) {extents = [64, 100]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<64x100xf32>
      %1 = tensor.extract %most[%i] : tensor<64xf32>
      %2 = arith.subf %0, %1 : f32
      tw.write %2, %e1[%i, %j]
    }
    return %y : tensor<64x100xf32>
  }

  // Each element would be computed a thousand times.
  // CHECK-LABEL: @a_costly_broadcast_is_stored
  // CHECK: tw.map {{.*}} {extents = [512]}
  // CHECK: math.exp
  // CHECK: tw.map {{.*}} {extents = [1000, 512]}
  // CHECK-NOT: math.exp
  func.func @a_costly_broadcast_is_stored(%x: tensor<1000x512xf32>, %s: tensor<512xf32>) -> tensor<1000x512xf32> {
    %e0 = tensor.empty() : tensor<512xf32>
    %scale = tw.map outs(%e0 : tensor<512xf32>) {extents = [512]} (%j) {
      %0 = tensor.extract %s[%j] : tensor<512xf32>
      %1 = math.exp %0 : f32
      tw.write %1, %e0[%j]
    }
    %e1 = tensor.empty() : tensor<1000x512xf32>
    %y = tw.map outs(%e1 : tensor<1000x512xf32>) {extents = [1000, 512]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<1000x512xf32>
      %1 = tensor.extract %scale[%j] : tensor<512xf32>
      %2 = arith.mulf %0, %1 : f32
      tw.write %2, %e1[%i, %j]
    }
    return %y : tensor<1000x512xf32>
  }
}

// RUN: tilewright opt %s --target cuda:sm_80 --precision f16 --lower-precision --dce | FileCheck %s
// RUN: tilewright opt %s --target cuda:sm_80 --precision tf32 --lower-precision | FileCheck %s --check-prefix TF32
// RUN: tilewright opt %s --target cuda:sm_80 --precision f16 --keep-f32 'head/*' --lower-precision | FileCheck %s --check-prefix KEPT
// RUN: tilewright opt %s --target cuda:sm_75 --precision bf16 --lower-precision | FileCheck %s --check-prefix KEPT
// TF32: tw.contract {{.*}} precision = "tf32"
// KEPT-NOT: f16
module {
  // CHECK-LABEL: @operand_is_stored_narrow
  // CHECK: %[[H:.*]] = tw.map outs(%{{[0-9]+}} : tensor<8x8xf16>)
  // CHECK: tw.contract outs(%{{[0-9]+}} : tensor<8x8xf32>)
  // CHECK-NEXT: %[[LHS:.*]] = tensor.extract %[[H]]
  // CHECK-NEXT: tw.yield %[[LHS]] : f16
  // CHECK: arith.truncf %{{.*}} : f32 to f16
  func.func @operand_is_stored_narrow(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
    %empty = tensor.empty() : tensor<8x8xf32>
    %h = tw.map outs(%empty : tensor<8x8xf32>) {extents = [8, 8]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<8x8xf32>
      %1 = arith.constant 1.0 : f32
      %2 = arith.addf %0, %1 : f32
      tw.write %2, %empty[%i, %j]
    }
    %out = tensor.empty() : tensor<8x8xf32>
    %y = tw.contract outs(%out : tensor<8x8xf32>) {batch = [], columns = [8], depth = [8], rows = [8]} lhs(%m, %k) {
      %0 = tensor.extract %h[%m, %k] : tensor<8x8xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%k, %n] : tensor<8x8xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %out[%m, %n]
    } loc("head/operand_is_stored_narrow")
    return %y : tensor<8x8xf32>
  }
  // CHECK-LABEL: @output_keeps_its_type
  // CHECK: %[[H:.*]]:2 = tw.map
  // CHECK: tensor.extract %[[H]]#1{{.*}} : tensor<8x8xf16>
  // CHECK: return %[[H]]#0,
  func.func @output_keeps_its_type(%x: tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x8xf32>) {
    %empty = tensor.empty() : tensor<8x8xf32>
    %h = tw.map outs(%empty : tensor<8x8xf32>) {extents = [8, 8]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<8x8xf32>
      %1 = arith.constant 1.0 : f32
      %2 = arith.addf %0, %1 : f32
      tw.write %2, %empty[%i, %j]
    }
    %out = tensor.empty() : tensor<8x8xf32>
    %y = tw.contract outs(%out : tensor<8x8xf32>) {batch = [], columns = [8], depth = [8], rows = [8]} lhs(%m, %k) {
      %0 = tensor.extract %h[%m, %k] : tensor<8x8xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%k, %n] : tensor<8x8xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %out[%m, %n]
    } loc("head/output_keeps_its_type")
    return %h, %y : tensor<8x8xf32>, tensor<8x8xf32>
  }
  // CHECK-LABEL: @mask_stays_finite
  // CHECK-NOT: f16
  func.func @mask_stays_finite(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
    %empty = tensor.empty() : tensor<8x8xf32>
    %h = tw.map outs(%empty : tensor<8x8xf32>) {extents = [8, 8]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<8x8xf32>
      %1 = arith.constant -3.4e38 : f32
      %2 = arith.addf %0, %1 : f32
      tw.write %2, %empty[%i, %j]
    }
    %out = tensor.empty() : tensor<8x8xf32>
    %y = tw.contract outs(%out : tensor<8x8xf32>) {batch = [], columns = [8], depth = [8], rows = [8]} lhs(%m, %k) {
      %0 = tensor.extract %h[%m, %k] : tensor<8x8xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%k, %n] : tensor<8x8xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      tw.write %sum, %out[%m, %n]
    } loc("head/mask_stays_finite")
    return %y : tensor<8x8xf32>
  }
  // CHECK-LABEL: @indices_stay_exact
  // CHECK-NOT: f16
  func.func @indices_stay_exact(%x: tensor<8x8xf32>) -> tensor<8x8xi64> {
    %empty = tensor.empty() : tensor<8x8xf32>
    %h = tw.map outs(%empty : tensor<8x8xf32>) {extents = [8, 8]} (%i, %j) {
      %0 = tensor.extract %x[%i, %j] : tensor<8x8xf32>
      %1 = arith.constant 1.0 : f32
      %2 = arith.addf %0, %1 : f32
      tw.write %2, %empty[%i, %j]
    }
    %out = tensor.empty() : tensor<8x8xi64>
    %y = tw.contract outs(%out : tensor<8x8xi64>) {batch = [], columns = [8], depth = [8], rows = [8]} lhs(%m, %k) {
      %0 = tensor.extract %h[%m, %k] : tensor<8x8xf32>
      tw.yield %0 : f32
    } rhs(%n, %k) {
      %0 = tensor.extract %x[%k, %n] : tensor<8x8xf32>
      tw.yield %0 : f32
    } epilogue(%m, %n, %sum: f32) {
      %0 = arith.fptosi %sum : f32 to i64
      tw.write %0, %out[%m, %n]
    } loc("head/indices_stay_exact")
    return %y : tensor<8x8xi64>
  }
}

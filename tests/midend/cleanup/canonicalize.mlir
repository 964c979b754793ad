// RUN: tilewright opt %s --canonicalize --dce | FileCheck %s
module {
  // CHECK-LABEL: @bounds_decide_a_branch
  // CHECK: scf.for %[[I:[a-z0-9]+]] =
  // CHECK-NEXT: %[[V:.*]] = memref.load %arg0[%[[I]]]
  // CHECK-NEXT: memref.store %[[V]], %arg1[%[[I]]]
  // CHECK-NEXT: }
  func.func @bounds_decide_a_branch(%x: memref<8xf32>, %y: memref<8xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %one = arith.constant 1.0 : f32
    scf.for %i = %c0 to %c8 step %c1 {
      %j = tw.index (d0 + 16) mod 8 (%i)
      %inside = arith.cmpi slt, %j, %c8 : index
      scf.if %inside {
        %0 = memref.load %x[%j] : memref<8xf32>
        %1 = arith.mulf %0, %one : f32
        memref.store %1, %y[%j] : memref<8xf32>
      }
    }
    return
  }

  // Adding 0.0 changes -0.0, a third has no exact inverse, and a cast that the model asked for rounds.
  // CHECK-LABEL: @keeps_what_rounds
  // CHECK: arith.addf
  // CHECK: arith.divf
  // CHECK: arith.truncf
  // CHECK: arith.extf
  // CHECK: arith.constant 2.500000e-01
  // CHECK: %[[LAST:.*]] = arith.mulf
  // CHECK-NEXT: return %[[LAST]]
  func.func @keeps_what_rounds(%x: f32) -> f32 {
    %zero = arith.constant 0.0 : f32
    %three = arith.constant 3.0 : f32
    %four = arith.constant 4.0 : f32
    %0 = arith.addf %x, %zero : f32
    %1 = arith.divf %0, %three : f32
    %2 = arith.truncf %1 : f32 to f16
    %3 = arith.extf %2 : f16 to f32
    %4 = arith.divf %3, %four : f32
    %5 = arith.truncf %4 {storage = 1} : f32 to f16
    %6 = arith.extf %5 : f16 to f32
    return %6 : f32
  }
}

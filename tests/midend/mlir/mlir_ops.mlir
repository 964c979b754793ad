// Every op that MLIR has prints in MLIR's own form.
// RUN: tilewright opt %s -o %t && tilewright opt %t | diff %t -
// RUN: FileCheck %s < %t
// RUN: %if mlir-opt %{ mlir-opt %t | tilewright opt - | diff %t - %}

// CHECK-LABEL: func.func @scalars(%arg0: f32, %arg1: i32, %arg2: i1) -> (f32, i64)
func.func @scalars(%x: f32, %n: i32, %flag: i1) -> (f32, i64) {
  // CHECK-NEXT: %0 = arith.addf %arg0, %arg0 : f32
  %sum = arith.addf %x, %x fastmath<none> : f32
  // CHECK-NEXT: %1 = math.fma %arg0, %0, %0 : f32
  %fma = math.fma %x, %sum, %sum : f32
  // CHECK-NEXT: %2 = arith.cmpf une, %arg0, %1 : f32
  %differs = arith.cmpf une, %x, %fma : f32
  // CHECK-NEXT: %3 = arith.cmpi ule, %arg1, %arg1 : i32
  %fits = arith.cmpi ule, %n, %n : i32
  // CHECK-NEXT: %4 = arith.select %2, %arg0, %0 : f32
  %chosen = arith.select %differs, %x, %sum : f32
  // CHECK-NEXT: %5 = arith.truncf %4 {storage = 1} : f32 to f16
  %half = arith.truncf %chosen {storage = 1} : f32 to f16
  // CHECK-NEXT: %6 = arith.extsi %arg1 : i32 to i64
  %wide = arith.extsi %n : i32 to i64
  // CHECK-NEXT: return %4, %6 : f32, i64
  func.return %chosen, %wide : f32, i64
}

// CHECK-LABEL: func.func private @control(%arg0: tensor<?x4xf32>, %arg1: index, %arg2: i1) -> tensor<?x4xf32>
func.func private @control(%t: tensor<?x4xf32>, %n: index, %flag: i1) -> tensor<?x4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  // CHECK: %2 = tensor.empty() : tensor<f32>
  %empty = tensor.empty() : tensor<f32>
  // CHECK-NEXT: %3 = tensor.extract %2[] : tensor<f32>
  %start = tensor.extract %empty[] : tensor<f32>
  // CHECK-NEXT: %4:2 = scf.for %arg3 = %0 to %arg1 step %1 iter_args(%arg4 = %arg0, %arg5 = %3) -> (tensor<?x4xf32>, f32) {
  %result, %last = scf.for %i = %zero to %n step %one iter_args(%u = %t, %x = %start) -> (tensor<?x4xf32>, f32) {
    // CHECK-NEXT: %5 = scf.if %arg2 -> (tensor<?x4xf32>) {
    %next = scf.if %flag -> tensor<?x4xf32> {
      // CHECK-NEXT: %6 = tensor.insert %arg5 into %arg4[%arg3, %0] : tensor<?x4xf32>
      %changed = tensor.insert %x into %u[%i, %zero] : tensor<?x4xf32>
      scf.yield %changed : tensor<?x4xf32>
    // CHECK: } else {
    } else {
      scf.yield %u : tensor<?x4xf32>
    }
    scf.yield %next, %x : tensor<?x4xf32>, f32
  }
  // CHECK: return %4#0 : tensor<?x4xf32>
  return %result : tensor<?x4xf32>
}

// CHECK-LABEL: func.func @buffers
func.func @buffers(%bytes: memref<64xi8>, %i: index, %flag: i1) {
  // CHECK-NEXT: %0 = memref.alloc() : memref<2x3xf32, strided<[5, 1], offset: 2>, 3>
  %padded = memref.alloc() : memref<2x3xf32, strided<[5, 1], offset: 2>, 3>
  // CHECK-NEXT: %1 = memref.view %arg0[%arg1][] : memref<64xi8> to memref<2x3xf32>
  %view = memref.view %bytes[%i][] : memref<64xi8> to memref<2x3xf32>
  // CHECK-NEXT: memref.copy %1, %0 : memref<2x3xf32> to memref<2x3xf32, strided<[5, 1], offset: 2>, 3>
  memref.copy %view, %padded : memref<2x3xf32> to memref<2x3xf32, strided<[5, 1], offset: 2>, 3>
  // CHECK-NEXT: memref.prefetch %1[%arg1, %arg1], read, locality<2>, data : memref<2x3xf32>
  memref.prefetch %view[%i, %i], read, locality<2>, data : memref<2x3xf32>
  // CHECK-NEXT: scf.if %arg2 {
  // CHECK-NEXT: %2 = memref.load %1[%arg1, %arg1] : memref<2x3xf32>
  // CHECK-NEXT: memref.store %2, %1[%arg1, %arg1] : memref<2x3xf32>
  // CHECK-NEXT: }{{$}}
  scf.if %flag {
    %x = memref.load %view[%i, %i] : memref<2x3xf32>
    memref.store %x, %view[%i, %i] : memref<2x3xf32>
  }
  return
}

// CHECK-LABEL: gpu.module @kernels {
// CHECK-NEXT: gpu.func @vectors(%arg0: memref<64xf32, 1>) kernel attributes {grid = 2, threads = 32} {
gpu.func @vectors(%m: memref<64xf32, 1>) kernel attributes {grid = 2, threads = 32} {
  // CHECK-NEXT: gpu.block_id x
  // CHECK-NEXT: gpu.thread_id x
  // CHECK-NEXT: gpu.barrier
  %group = gpu.block_id x
  %i = gpu.thread_id x
  gpu.barrier
  // CHECK-NEXT: %2 = vector.step : vector<4xindex>
  %step = vector.step : vector<4xindex>
  // CHECK-NEXT: %3 = vector.broadcast %1 : index to vector<4xindex>
  %limit = vector.broadcast %i : index to vector<4xindex>
  %mask = arith.cmpi slt, %step, %limit : vector<4xindex>
  // CHECK: %5 = vector.load %arg0[%1] {alignment = 16} : memref<64xf32, 1>, vector<4xf32>
  %a = vector.load %m[%i] {alignment = 16} : memref<64xf32, 1>, vector<4xf32>
  // CHECK-NEXT: %6 = vector.maskedload %arg0[%1], %4, %5 : {{.*}} into vector<4xf32>
  %b = vector.maskedload %m[%i], %mask, %a : memref<64xf32, 1>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK-NEXT: %7 = vector.gather %arg0[%1] [%2], %4, %6 : {{.*}} into vector<4xf32>
  %c = vector.gather %m[%i] [%step], %mask, %b
      : memref<64xf32, 1>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK-NEXT: %8 = arith.select %4, %5, %7 : vector<4xi1>, vector<4xf32>
  %d = arith.select %mask, %a, %c : vector<4xi1>, vector<4xf32>
  // CHECK-NEXT: %9 = vector.shuffle %5, %8 [0, 7] : vector<4xf32>, vector<4xf32>
  %pair = vector.shuffle %a, %d [0, 7] : vector<4xf32>, vector<4xf32>
  // CHECK-NEXT: %10 = vector.extractelement %9[%0 : index] : vector<2xf32>
  %lane = vector.extractelement %pair[%group : index] : vector<2xf32>
  // CHECK-NEXT: %11 = vector.insertelement %10, %5[%0 : index] : vector<4xf32>
  %e = vector.insertelement %lane, %a[%group : index] : vector<4xf32>
  // CHECK-NEXT: vector.store %11, %arg0[%1] : memref<64xf32, 1>, vector<4xf32>
  vector.store %e, %m[%i] : memref<64xf32, 1>, vector<4xf32>
  // CHECK-NEXT: vector.maskedstore %arg0[%1], %4, %11 :
  vector.maskedstore %m[%i], %mask, %e : memref<64xf32, 1>, vector<4xi1>, vector<4xf32>
  // CHECK-NEXT: vector.scatter %arg0[%1] [%2], %4, %11 :
  vector.scatter %m[%i] [%step], %mask, %e : memref<64xf32, 1>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  gpu.return
}

// RUN: tilewright opt %s --place-barriers | FileCheck %s --implicit-check-not gpu.barrier
module {
  gpu.module @kernels {
    // CHECK-LABEL: @exchange_in_a_loop
    // CHECK: scf.for
    // CHECK-NEXT: gpu.barrier
    // CHECK-NEXT: memref.store
    // CHECK-NEXT: gpu.barrier
    // CHECK-NEXT: memref.load
    gpu.func @exchange_in_a_loop() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<32xf32, 3>
      %t = gpu.thread_id x
      %mirror = tw.index 31 - d0 (%t)
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %one = arith.constant 1.0 : f32
      scf.for %i = %c0 to %c4 step %c1 {
        memref.store %one, %tile[%t] : memref<32xf32, 3>
        %x = memref.load %tile[%mirror] : memref<32xf32, 3>
      }
      gpu.return
    }
    // CHECK-LABEL: @own_elements_need_none
    gpu.func @own_elements_need_none() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<64xf32, 3>
      %t = gpu.thread_id x
      %upper = tw.index d0 + 32 (%t)
      %one = arith.constant 1.0 : f32
      memref.store %one, %tile[%t] : memref<64xf32, 3>
      memref.store %one, %tile[%upper] : memref<64xf32, 3>
      %x = memref.load %tile[%t] : memref<64xf32, 3>
      gpu.return
    }
    // CHECK-LABEL: @overwrite_under_a_thread_condition
    // CHECK: memref.store
    // CHECK-NEXT: gpu.barrier
    // CHECK-NEXT: scf.if
    gpu.func @overwrite_under_a_thread_condition() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<33xf32, 3>
      %t = gpu.thread_id x
      %next = tw.index d0 + 1 (%t)
      %c4 = arith.constant 4 : index
      %is_low = arith.cmpi slt, %t, %c4 : index
      %one = arith.constant 1.0 : f32
      memref.store %one, %tile[%t] : memref<33xf32, 3>
      scf.if %is_low {
        memref.store %one, %tile[%next] : memref<33xf32, 3>
      }
      gpu.return
    }
    // One barrier both publishes the stage that was waited for and frees the one to be refilled.
    // CHECK-LABEL: @pipeline
    // CHECK: tw.async_wait
    // CHECK-NEXT: gpu.barrier
    // CHECK-NEXT: tw.async_copy
    gpu.func @pipeline(%source: memref<32xf32, 1>) kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<2x32xf32, 3>
      %t = gpu.thread_id x
      %mirror = tw.index 31 - d0 (%t)
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %true = arith.constant true
      tw.async_copy %tile[%c0, %t], %source[%t], %true {elements = 1}
      tw.async_commit
      scf.for %i = %c0 to %c4 step %c1 {
        %read = tw.index d0 mod 2 (%i)
        %filled = tw.index (d0 + 1) mod 2 (%i)
        tw.async_wait {pending = 0}
        tw.async_copy %tile[%filled, %t], %source[%t], %true {elements = 1}
        tw.async_commit
        %x = memref.load %tile[%read, %mirror] : memref<2x32xf32, 3>
      }
      gpu.return
    }
    // CHECK-LABEL: @one_thread
    gpu.func @one_thread(%i: index, %j: index) kernel attributes {threads = 1} {
      %tile = memref.alloc() : memref<32xf32, 3>
      %one = arith.constant 1.0 : f32
      memref.store %one, %tile[%i] : memref<32xf32, 3>
      %x = memref.load %tile[%j] : memref<32xf32, 3>
      gpu.return
    }
  }
}

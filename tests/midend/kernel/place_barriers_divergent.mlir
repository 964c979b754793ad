// RUN: not tilewright opt %s --place-barriers 2>&1 | FileCheck %s
// CHECK: threads exchange values through shared memory where only some of them run
module {
  gpu.module @kernels {
    gpu.func @k() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<33xf32, 3>
      %t = gpu.thread_id x
      %next = tw.index d0 + 1 (%t)
      %c4 = arith.constant 4 : index
      %is_low = arith.cmpi slt, %t, %c4 : index
      %one = arith.constant 1.0 : f32
      scf.if %is_low {
        memref.store %one, %tile[%t] : memref<33xf32, 3>
        %x = memref.load %tile[%next] : memref<33xf32, 3>
      }
      gpu.return
    }
  }
}

// RUN: tilewright opt %s --assign-memory-spaces | FileCheck %s
module {
  // CHECK: func.func @main(%{{.*}}: memref<64xf32, 1>)
  // CHECK: tw.weight {{.*}} : memref<2xf32, 1>
  func.func @main(%x: memref<64xf32>) {
    %w = tw.weight dense<[1.0, 2.0]> : memref<2xf32>
    tw.dispatch %x {variants = [@k]}
    return
  }
  gpu.module @kernels {
    // CHECK: gpu.func @k(%{{.*}}: memref<64xf32, 1>)
    // CHECK-NEXT: memref.alloc() : memref<8xf32, 3>
    // CHECK-NEXT: memref.alloc() {per_thread = 1} : memref<8xf32, 5>
    gpu.func @k(%x: memref<64xf32>) kernel attributes {grid = #tw.expr<1>, threads = 8} {
      %shared = memref.alloc() : memref<8xf32>
      %private = memref.alloc() {per_thread = 1} : memref<8xf32>
      gpu.return
    }
  }
}

// RUN: tilewright opt %s --flatten-memrefs --dce --lower-index --loop-invariant-code-motion --cse --dce | FileCheck %s
// The split row is rejoined, the symbol becomes an argument, and the inner loop only adds.
// CHECK: gpu.func @rows(%[[X:.*]]: memref<{{.*}}>, %[[WIDTH:.*]]: index) {{.*}}scalars = [{{.*}}s0
// CHECK-NOT: arith.divui
// CHECK: scf.for %[[M:[a-z0-9]+]] =
// CHECK-NEXT: %[[ROW:.*]] = arith.muli
// CHECK-NEXT: scf.for %[[K:[a-z0-9]+]] =
// CHECK-NEXT: %[[AT:.*]] = arith.addi %[[ROW]], %[[K]]
// CHECK-NEXT: memref.store %{{.*}}, %[[X]][%[[AT]]]
module attributes {tw.symbols = [#tw.symbol<s0>]} {
  gpu.module @kernels {
    gpu.func @rows(%x: memref<7x7x?xf32, #tw.shape<7, 7, s0>>) kernel attributes {grid = #tw.expr<1>, threads = 1} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c49 = arith.constant 49 : index
      %width = tw.index s0
      %zero = arith.constant 0.0 : f32
      scf.for %m = %c0 to %c49 step %c1 {
        scf.for %k = %c0 to %width step %c1 {
          %i = tw.index d0 floordiv 7 (%m)
          %j = tw.index d0 mod 7 (%m)
          memref.store %zero, %x[%i, %j, %k] : memref<7x7x?xf32, #tw.shape<7, 7, s0>>
        }
      }
      gpu.return
    }
  }
}

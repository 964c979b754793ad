// RUN: tilewright opt %s --lower-checks | FileCheck %s

// CHECK: %[[STATUS:.*]] = tw.status {messages = ["node 'gather': index out of range"]}
// CHECK: tw.dispatch %arg0, %arg1, %[[STATUS]]
// CHECK: tw.dispatch %arg0, %arg1, %[[STATUS]]
// CHECK: gpu.func @unchecked({{.*}}, %arg2: memref<64xi64>){{.*}}read_only = [1, 0, 0]
// CHECK: gpu.func @checked({{.*}}, %arg2: memref<64xi64>){{.*}}read_only = [1, 0, 0]
// CHECK: %[[WIDE:.*]] = arith.extsi %{{.*}} : i32 to i64
// CHECK: %[[BAD:.*]] = arith.cmpi uge, %[[WIDE]]
// CHECK-NEXT: scf.if %[[BAD]]
// CHECK: %[[NUMBER:.*]] = arith.constant 1 : i64
// CHECK: memref.store %[[NUMBER]], %arg2
// CHECK: memref.store %[[WIDE]], %arg2
// CHECK: %[[SAFE:.*]] = arith.select %[[BAD]], %{{.*}}, %[[WIDE]]
// CHECK: %[[INDEX:.*]] = arith.index_cast %[[SAFE]]
// The table may be empty, and then it has no element 0 either.
// CHECK: scf.if
// CHECK-NEXT: memref.load %arg0[%[[INDEX]]]
module attributes {tw.symbols = [#tw.symbol<s0>]} {
  func.func @main(%table: memref<?xi32, #tw.shape<s0>>, %id: memref<i32>) {
    tw.dispatch %table, %id {variants = [@unchecked, @checked]}
    tw.dispatch %table, %id {variants = [@unchecked, @checked]}
    return
  }
  gpu.module @kernels {
    gpu.func @unchecked(%table: memref<?xi32, #tw.shape<s0>>, %id: memref<i32>) kernel
        attributes {grid = #tw.expr<1>, guard = #tw.expr<s0 - 100>, read_only = [1, 0], threads = 1} {
      gpu.return
    }
    gpu.func @checked(%table: memref<?xi32, #tw.shape<s0>>, %id: memref<i32>) kernel
        attributes {grid = #tw.expr<1>, read_only = [1, 0], threads = 1} {
      %x = memref.load %id[] : memref<i32>
      %i = tw.checked_index %x {limit = s0} : index loc("gather")
      %v = memref.load %table[%i] : memref<?xi32, #tw.shape<s0>>
      memref.store %v, %id[] : memref<i32>
      gpu.return
    }
  }
}

// RUN: tilewright opt %s --plan-memory | FileCheck %s
// RUN: tilewright opt %s --plan-memory --target cuda:sm_80 | FileCheck %s --check-prefix=GPU

// CHECK: %[[ARENA:.*]] = tw.arena {peak_live = s0 * 128} : memref<?xi8, #tw.shape<s0 * 128>>
// CHECK: %[[A:.*]] = arith.constant 0 : index
// CHECK: memref.view %[[ARENA]][%[[A]]]{{.*}}live_range = [0, 2]
// CHECK: %[[B:.*]] = tw.index s0 * 64
// CHECK: memref.view %[[ARENA]][%[[B]]]{{.*}}live_range = [1, 3]
// CHECK: %[[C:.*]] = arith.constant 0 : index
// CHECK: memref.view %[[ARENA]][%[[C]]]{{.*}}live_range = [2, 4]
// CHECK-NOT: memref.alloc

// GPU: tw.index ((s0 + 3) floordiv 4) * 256
module attributes {tw.symbols = [#tw.symbol<s0>]} {
  func.func @main(%x: memref<?x16xf32, #tw.shape<s0, 16>>) {
    %n = tw.index s0
    %a = memref.alloc(%n) : memref<?x16xf32, #tw.shape<s0, 16>>
    %b = memref.alloc(%n) : memref<?x16xf32, #tw.shape<s0, 16>>
    %c = memref.alloc(%n) : memref<?x16xf32, #tw.shape<s0, 16>>
    memref.copy %x, %a : memref<?x16xf32, #tw.shape<s0, 16>> to memref<?x16xf32, #tw.shape<s0, 16>>
    memref.copy %a, %b : memref<?x16xf32, #tw.shape<s0, 16>> to memref<?x16xf32, #tw.shape<s0, 16>>
    memref.copy %b, %c : memref<?x16xf32, #tw.shape<s0, 16>> to memref<?x16xf32, #tw.shape<s0, 16>>
    memref.copy %c, %x : memref<?x16xf32, #tw.shape<s0, 16>> to memref<?x16xf32, #tw.shape<s0, 16>>
    return
  }
}

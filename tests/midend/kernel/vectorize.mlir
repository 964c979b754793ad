// RUN: tilewright opt %s --target cpu:avx2 --vectorize --canonicalize --dce | FileCheck %s
// RUN: tilewright opt %s --target opencl --vectorize --lower-lanes --canonicalize --dce | FileCheck %s --check-prefix=UNMASKED
module attributes {tw.symbols = [#tw.symbol<s0>]} {
  gpu.module @kernels {
    // CHECK-LABEL: @by_pattern
    // CHECK: vector.load %arg0{{.*}} vector<4xf32>
    // CHECK-COUNT-5: memref.load %arg0
    // CHECK: vector.broadcast
    // CHECK: vector.store {{.*}} vector<4xf32>
    // UNMASKED-LABEL: @by_pattern
    // UNMASKED: vector.load {{.*}}alignment = 16
    gpu.func @by_pattern(%x: memref<256xf32>, %y: memref<64xf32>) kernel attributes {grid = #tw.expr<16>, threads = 1} {
      %group = gpu.block_id x
      tw.lanes {width = 4} (%lane) {
        %near = tw.index d0 * 4 + d1 (%group, %lane)
        %far = tw.index d0 + d1 * 16 (%group, %lane)
        %same = tw.index (d0 * 4 + d1) floordiv 8 (%group, %lane)
        %0 = memref.load %x[%near] : memref<256xf32>
        %1 = memref.load %x[%far] : memref<256xf32>
        %2 = memref.load %x[%same] : memref<256xf32>
        %3 = math.fma %0, %1, %2 : f32
        memref.store %3, %y[%near] : memref<64xf32>
      }
      gpu.return
    }

    // The other factor differs by lane too, so the offsets come from a vector and not from the table alone.
    // CHECK-LABEL: @table_times_data
    // CHECK: %[[OFFSETS:.*]] = arith.muli {{.*}} : vector<4xindex>
    // CHECK-COUNT-4: vector.extractelement %[[OFFSETS]]
    gpu.func @table_times_data(%table: memref<4xi32>, %x: memref<256xf32>, %y: memref<4xf32>) kernel
        attributes {grid = #tw.expr<1>, read_only = [1, 1, 0], threads = 1} {
      tw.lanes {width = 4} (%lane) {
        %entry = memref.load %table[%lane] : memref<4xi32>
        %twice = arith.addi %entry, %entry : i32
        %0 = arith.index_cast %entry : i32 to index
        %1 = arith.index_cast %twice : i32 to index
        %at = tw.index d0 * d1 (%0, %1)
        %2 = memref.load %x[%at] : memref<256xf32>
        memref.store %2, %y[%lane] : memref<4xf32>
      }
      gpu.return
    }

    // CHECK-LABEL: @inactive_lanes
    // CHECK: %[[MASK:.*]] = arith.cmpi slt, {{.*}} : vector<4xi32>
    // CHECK: vector.maskedload %arg0{{.*}}, %[[MASK]]
    // CHECK: vector.maskedstore %arg1{{.*}}, %[[MASK]]
    // UNMASKED-LABEL: @inactive_lanes
    // UNMASKED-NOT: vector.
    // UNMASKED-COUNT-4: scf.if
    gpu.func @inactive_lanes(%x: memref<4xf32>, %y: memref<4xf32>) kernel attributes {grid = #tw.expr<1>, threads = 1} {
      %count = tw.index s0
      tw.lanes %count {width = 4} (%lane) {
        %0 = memref.load %x[%lane] : memref<4xf32>
        memref.store %0, %y[%lane] : memref<4xf32>
      }
      gpu.return
    }
  }
}

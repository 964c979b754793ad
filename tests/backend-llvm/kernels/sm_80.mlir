module {
  gpu.func @halves(%x: memref<4096xf16>, %y: memref<4096xf16>, %n: index) kernel attributes {grid = 4, threads = 32, index_bits = 32, read_only = [1, 0], scalars = [32]} {
    %first = memref.alloc() : memref<3xf32, 3>
    %tile = memref.alloc() : memref<512xf16, 3>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %true = arith.constant true
    %zero = arith.constant 0.0 : f32
    %zeros = arith.constant dense<0.0> : vector<2xf32>
    %thread = gpu.thread_id x
    %at = arith.muli %thread, %c8 : index
    %later = arith.addi %at, %c256 : index
    %is_inside = arith.cmpi slt, %thread, %n : index
    tw.async_copy %tile[%at], %x[%at], %true {elements = 8}
    tw.async_copy %tile[%later], %x[%later], %is_inside {elements = 4}
    tw.async_commit
    tw.async_wait {pending = 0}
    gpu.barrier
    %a0, %a1, %a2, %a3 = tw.load_matrix %tile[%at] {transpose = 0} : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
    %b0, %b1 = tw.load_matrix %tile[%later] {transpose = 1} : vector<2xf16>, vector<2xf16>
    %b2 = tw.load_matrix %tile[%later] {transpose = 0} : vector<2xf16>
    %d0, %d1, %d2, %d3 = tw.mma %a0, %a1, %a2, %a3, %b0, %b1, %zero, %zero, %zero, %zero {shape = [16, 8, 16]} : f32, f32, f32, f32
    %e0, %e1, %e2, %e3 = tw.mma %a0, %a1, %b2, %d0, %d1, %d2, %d3 {shape = [16, 8, 8]} : f32, f32, f32, f32
    scf.if %is_inside {
      %low = vector.insertelement %e0, %zeros[%c0 : index] : vector<2xf32>
      %pair = vector.insertelement %e1, %low[%c1 : index] : vector<2xf32>
      %narrow = arith.truncf %pair : vector<2xf32> to vector<2xf16>
      vector.store %narrow, %y[%at] {alignment = 4} : memref<4096xf16>, vector<2xf16>
    }
    %wide = vector.load %x[%later] {alignment = 16} : memref<4096xf16>, vector<8xf16>
    vector.store %wide, %y[%later] {alignment = 16} : memref<4096xf16>, vector<8xf16>
    gpu.return
  }

  gpu.func @floats(%x: memref<4096xf32>, %w: memref<4096xbf16>, %y: memref<4096xf32>) kernel attributes {grid = 4, threads = 64, read_only = [1, 1, 0], scalars = []} {
    %thread = gpu.thread_id x
    %group = gpu.block_id x
    %v = memref.load %x[%thread] : memref<4096xf32>
    %b = vector.load %w[%group] {alignment = 4} : memref<4096xbf16>, vector<2xbf16>
    %other = tw.shuffle_xor %v {mask = 16} : f32
    %larger = arith.maximumf %v, %other : f32
    %power = math.exp2 %larger : f32
    %flushed = math.exp2 %power {flushes = 1} : f32
    %t = tw.round_tf32 %flushed : f32
    %d0, %d1, %d2, %d3 = tw.mma %t, %t, %t, %t, %t, %t, %v, %v, %v, %v {shape = [16, 8, 8]} : f32, f32, f32, f32
    %e0, %e1, %e2, %e3 = tw.mma %b, %b, %b, %b, %b, %b, %d0, %d1, %d2, %d3 {shape = [16, 8, 16]} : f32, f32, f32, f32
    %product = arith.mulf %e0, %e1 : f32
    %sum = arith.addf %product, %e2 : f32
    memref.store %sum, %y[%thread] : memref<4096xf32>
    gpu.return
  }
}

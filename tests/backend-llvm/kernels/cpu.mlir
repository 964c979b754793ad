module {
  gpu.func @relu(%x: memref<64xf32>, %y: memref<64xf32>) kernel attributes {grid = 8, threads = 1, read_only = [1, 0], scalars = []} {
    %width = arith.constant 8 : index
    %zero = arith.constant dense<0.0> : vector<8xf32>
    %group = gpu.block_id x
    %at = arith.muli %group, %width : index
    %v = vector.load %x[%at] {alignment = 4} : memref<64xf32>, vector<8xf32>
    %is_negative = arith.cmpf ogt, %zero, %v : vector<8xf32>
    %r = arith.select %is_negative, %zero, %v : vector<8xi1>, vector<8xf32>
    vector.store %r, %y[%at] {alignment = 4} : memref<64xf32>, vector<8xf32>
    gpu.return
  }

  gpu.func @multiply_then_add(%x: memref<3xf32>, %y: memref<1xf32>) kernel attributes {grid = 1, threads = 1, read_only = [1, 0], scalars = []} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %a = memref.load %x[%c0] : memref<3xf32>
    %b = memref.load %x[%c1] : memref<3xf32>
    %c = memref.load %x[%c2] : memref<3xf32>
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %product, %c : f32
    memref.store %sum, %y[%c0] : memref<1xf32>
    gpu.return
  }

  // y[i] = x[i] + 0.5 for i below n, and nothing beyond is touched.
  gpu.func @masked_tail(%x: memref<8xf32>, %y: memref<8xf32>, %n: index) kernel attributes {grid = 1, threads = 1, read_only = [1, 0], scalars = [8]} {
    %c0 = arith.constant 0 : index
    %far = arith.constant 1000000 : index
    %half = arith.constant dense<0.5> : vector<8xf32>
    %lanes = vector.step : vector<8xindex>
    %limit = vector.broadcast %n : index to vector<8xindex>
    %mask = arith.cmpi slt, %lanes, %limit : vector<8xindex>
    memref.prefetch %x[%far], read, locality<3>, data : memref<8xf32>
    %v = vector.maskedload %x[%c0], %mask, %half : memref<8xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
    %sum = arith.addf %v, %half : vector<8xf32>
    vector.maskedstore %y[%c0], %mask, %sum : memref<8xf32>, vector<8xi1>, vector<8xf32>
    gpu.return
  }

  // Where keep[i], y[ids[i]] = x[ids[i]]. Also dropped[i] = !keep[i].
  gpu.func @gather_scatter(%x: memref<16xbf16>, %ids: memref<4xi32>, %keep: memref<4xi1>, %y: memref<16xbf16>, %dropped: memref<4xi1>) kernel attributes {grid = 1, threads = 1, read_only = [1, 1, 1, 0, 0], scalars = []} {
    %c0 = arith.constant 0 : index
    %zero = arith.constant dense<0.0> : vector<4xbf16>
    %true = arith.constant dense<true> : vector<4xi1>
    %at = vector.load %ids[%c0] {alignment = 4} : memref<4xi32>, vector<4xi32>
    %mask = vector.load %keep[%c0] {alignment = 1} : memref<4xi1>, vector<4xi1>
    %v = vector.gather %x[%c0] [%at], %mask, %zero : memref<16xbf16>, vector<4xi32>, vector<4xi1>, vector<4xbf16> into vector<4xbf16>
    vector.scatter %y[%c0] [%at], %mask, %v : memref<16xbf16>, vector<4xi32>, vector<4xi1>, vector<4xbf16>
    %opposite = arith.xori %mask, %true : vector<4xi1>
    vector.store %opposite, %dropped[%c0] {alignment = 1} : memref<4xi1>, vector<4xi1>
    gpu.return
  }

  // y[0] = the sum of the positive x[i] for i below n, by way of shared and private memory.
  gpu.func @sum_positive(%x: memref<100xf32>, %y: memref<1xf32>, %n: index) kernel attributes {grid = 1, threads = 1, index_bits = 32, read_only = [1, 0], scalars = [100]} {
    %first = memref.alloc() : memref<3xf32, 3>
    %shared = memref.alloc() : memref<100xf32, 3>
    %private = memref.alloc() {per_thread = 1} : memref<100xf32, 5>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    scf.for %i = %c0 to %n step %c1 {
      %v = memref.load %x[%i] : memref<100xf32>
      memref.store %v, %shared[%i] : memref<100xf32, 3>
      memref.store %zero, %private[%i] : memref<100xf32, 5>
    }
    %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (f32) {
      %v = memref.load %shared[%i] : memref<100xf32, 3>
      %floor = memref.load %private[%i] : memref<100xf32, 5>
      %is_positive = arith.cmpf ogt, %v, %floor : f32
      %next = scf.if %is_positive -> (f32) {
        %larger = arith.addf %sum, %v : f32
        scf.yield %larger : f32
      } else {
        scf.yield %sum : f32
      }
      scf.yield %next : f32
    }
    memref.store %total, %y[%c0] : memref<1xf32>
    gpu.return
  }

  gpu.func @shuffle(%x: memref<6xi32>, %y: memref<4xi32>) kernel attributes {grid = 1, threads = 1, read_only = [1, 0], scalars = []} {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %short = vector.load %x[%c0] {alignment = 4} : memref<6xi32>, vector<2xi32>
    %long = vector.load %x[%c2] {alignment = 4} : memref<6xi32>, vector<4xi32>
    %mixed = vector.shuffle %short, %long [5, 1, 2, 0] : vector<2xi32>, vector<4xi32>
    vector.store %mixed, %y[%c0] {alignment = 4} : memref<4xi32>, vector<4xi32>
    gpu.return
  }
}

// The ops of a crew, with operands that a backend could not translate.
// RUN: split-file %s %t
// RUN: not tilewright opt %t/barrier 2>&1 | FileCheck %t/barrier
// RUN: not tilewright opt %t/parity 2>&1 | FileCheck %t/parity
// RUN: not tilewright opt %t/argument 2>&1 | FileCheck %t/argument
// RUN: not tilewright opt %t/box 2>&1 | FileCheck %t/box
// RUN: not tilewright opt %t/coordinates 2>&1 | FileCheck %t/coordinates
// RUN: not tilewright opt %t/plain-tile 2>&1 | FileCheck %t/plain-tile
// RUN: not tilewright opt %t/sums 2>&1 | FileCheck %t/sums
// RUN: not tilewright opt %t/passage 2>&1 | FileCheck %t/passage

//--- barrier
// CHECK: error: {{.*}}it needs a shared buffer of i64
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %b = memref.alloc() : memref<2xf32, 3>
  "tw.barrier_init"(%b, %i) {arrivals = 1} : (memref<2xf32, 3>, index) -> ()
  gpu.return
}

//--- parity
// CHECK: error: {{.*}}its last operand must be an index
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %b = memref.alloc() : memref<2xi64, 3>
  "tw.barrier_wait"(%b, %i) : (memref<2xi64, 3>, index) -> ()
  gpu.return
}

//--- argument
// CHECK: error: {{.*}}'argument' must be a buffer of 8-bit or 16-bit elements
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %m = "tw.tensor_map"() {argument = 1, offset = 0, extents = [64, 64], strides = [64], box = [64, 8], swizzle = 128} : () -> i64
  gpu.return
}

//--- box
// CHECK: error: {{.*}}a line of its box must be as long as 'swizzle'
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %m = "tw.tensor_map"() {argument = 0, offset = 0, extents = [64, 64], strides = [64], box = [32, 8], swizzle = 128} : () -> i64
  gpu.return
}

//--- coordinates
// CHECK: error: {{.*}}it needs one index per axis of its map
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %t = memref.alloc() {swizzle = 128} : memref<512xf16, 3>
  %b = memref.alloc() : memref<2xi64, 3>
  %m = "tw.tensor_map"() {argument = 0, offset = 0, extents = [64, 64], strides = [64], box = [64, 8], swizzle = 128} : () -> i64
  "tw.tensor_copy"(%t, %i, %b, %i, %m, %i) : (memref<512xf16, 3>, index, memref<2xi64, 3>, index, i64, index) -> ()
  gpu.return
}

//--- plain-tile
// CHECK: error: {{.*}}it needs a swizzled tile of B
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %t = memref.alloc() : memref<4096xf16, 3>
  %c:4 = "tw.group_mma"(%t, %i, %t, %i) {shape = [64, 8, 16], panels = [0, 0]} : (memref<4096xf16, 3>, index, memref<4096xf16, 3>, index) -> (f32, f32, f32, f32)
  gpu.return
}

//--- sums
// CHECK: error: {{.*}}it gives n / 2 sums, and takes
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %t = memref.alloc() {swizzle = 128} : memref<4096xf16, 3>
  %c:2 = "tw.group_mma"(%t, %i, %t, %i) {shape = [64, 8, 16], panels = [0, 0]} : (memref<4096xf16, 3>, index, memref<4096xf16, 3>, index) -> (f32, f32)
  gpu.return
}

//--- passage
// CHECK: error: {{.*}}it gives each of its operands back
gpu.func @k(%x: memref<4096xf16, 1>) kernel {
  %i = arith.constant 0 : index
  %c = "tw.group_wait"() {pending = 0} : () -> f32
  gpu.return
}

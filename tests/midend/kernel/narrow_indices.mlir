// RUN: tilewright opt %s --narrow-indices --target cuda:sm_80 | FileCheck %s
// RUN: tilewright opt %s --narrow-indices | FileCheck %s --check-prefix=WIDE
// WIDE-NOT: index_bits

// CHECK: variants = [@small]
// CHECK: variants = [@dynamic_i32, @dynamic]
// CHECK: variants = [@counts_too_far]
// CHECK: variants = [@divides_data]
// CHECK: gpu.func @small({{.*}}index_bits = 32
// CHECK: gpu.func @dynamic_i32({{.*}}guard = #tw.expr<s0 * -64 + 1073741824>, index_bits = 32
// CHECK: gpu.func @dynamic({{.*}}index_bits = 64
// CHECK-NOT: index_bits
module attributes {tw.symbols = [#tw.symbol<s0>]} {
  func.func @main(%a: memref<64xi64>, %b: memref<?xi64, #tw.shape<s0 * 64>>) {
    tw.dispatch %a {variants = [@small]}
    tw.dispatch %b {variants = [@dynamic]}
    tw.dispatch %a {variants = [@counts_too_far]}
    tw.dispatch %a {variants = [@divides_data]}
    return
  }
  gpu.module @kernels {
    gpu.func @small(%a: memref<64xi64>) kernel attributes {grid = #tw.expr<1>, threads = 64} {
      %i = gpu.thread_id x
      %v = arith.index_cast %i : index to i64
      memref.store %v, %a[%i] : memref<64xi64>
      gpu.return
    }
    gpu.func @dynamic(%b: memref<?xi64, #tw.shape<s0 * 64>>) kernel attributes {grid = #tw.expr<s0>, threads = 32} {
      %group = gpu.block_id x
      %i = tw.index d0 * 64 (%group)
      %v = arith.index_cast %group : index to i64
      memref.store %v, %b[%i] : memref<?xi64, #tw.shape<s0 * 64>>
      gpu.return
    }
    gpu.func @counts_too_far(%a: memref<64xi64>) kernel attributes {grid = #tw.expr<1>, threads = 64} {
      %i = gpu.thread_id x
      %far = tw.index d0 * 100000000 (%i)
      %v = arith.index_cast %far : index to i64
      memref.store %v, %a[%i] : memref<64xi64>
      gpu.return
    }
    gpu.func @divides_data(%a: memref<64xi64>) kernel attributes {grid = #tw.expr<1>, threads = 64} {
      %i = gpu.thread_id x
      %v = memref.load %a[%i] : memref<64xi64>
      %any = arith.index_cast %v : i64 to index
      %j = tw.index d0 mod 63 (%any)
      memref.store %v, %a[%j] : memref<64xi64>
      gpu.return
    }
  }
}

// The tw ops, symbols and locations print as they are written here, and read back the same.
// RUN: tilewright opt %s -o %t && tilewright opt %t | diff %t -
// RUN: grep -v '^//' %s | diff - %t
module attributes {tw.symbols = [#tw.symbol<s0, "batch \22size\22", min = 1, max = 512, divisor = 8>, #tw.symbol<s1>]} {
  func.func @main(%arg0: tensor<?x64xf32, #tw.shape<s0, 64>>, %arg1: tensor<?xi64, #tw.shape<s1>>) -> tensor<?xf32, #tw.shape<s0 * 2>> {
    tw.assert {condition = s0 - s1, message = "too many indices"} loc("check")
    %0 = tw.index s0 * 2
    %1 = tensor.empty(%0) : tensor<?xf32, #tw.shape<s0 * 2>>
    %2 = tw.contract outs(%1 : tensor<?xf32, #tw.shape<s0 * 2>>) {batch = [], columns = [2], depth = [64], rows = [s0]} lhs(%arg2, %arg3) {
      %3 = tensor.extract %arg0[%arg2, %arg3] : tensor<?x64xf32, #tw.shape<s0, 64>>
      tw.yield %3 : f32
    } rhs(%arg4, %arg5) {
      %4 = arith.constant 5.000000e-01 : f32 loc(unknown)
      tw.yield %4 : f32
    } epilogue(%arg6, %arg7, %arg8: f32) {
      %5 = tw.index d0 * 2 + d1 (%arg6, %arg7) loc("flatten/\C3\A9")
      tw.write %arg8, %1[%5]
    } loc("matmul")
    %6 = tensor.empty() : tensor<f32>
    %7 = tw.map outs(%6 : tensor<f32>) {extents = []} () {
      %8 = tw.reduce {combiner = "arith.maximumf", extents = [s1]} (%arg9) {
        %9 = tensor.extract %arg1[%arg9] : tensor<?xi64, #tw.shape<s1>>
        %10 = tw.checked_index %9 {limit = s0 * 2} : index
        %11 = tw.index d0 mod s1 - min(s0, 16) * 3 + 48 (%10)
        %12 = tensor.extract %2[%11] : tensor<?xf32, #tw.shape<s0 * 2>>
        tw.yield %12 : f32
      } : f32
      tw.write %8, %6[]
    }
    return %2 : tensor<?xf32, #tw.shape<s0 * 2>>
  }
  func.func @launch(%arg0: memref<?x?xf16, strided<[?, 1]>, 1, #tw.shape<s0, s1, strides: [s1 + 8, 1], offset: 0>>) {
    %0 = tw.weight dense<[1.000000e+00, 2.000000e+00]> : memref<2xf16>
    %1 = tw.arena {peak_live = s0 * 4} : memref<?xi8, #tw.shape<s0 * 4>>
    %2 = tw.status {messages = ["bad index"]} : memref<1xi32>
    tw.dispatch %0 {bytes = 4, flops = s0 * s1, note = [1.500000e+00 : f64, #tw.expr<s0>], variants = [@tiles]}
    return
  }
  gpu.module @kernels {
    gpu.func @tiles(%arg0: memref<64xf16, 1>) kernel attributes {grid = #tw.expr<(s1 + 63) floordiv 64>, read_only = [1], threads = 32} {
      %0 = memref.alloc() : memref<8x8xf16, 3>
      %1 = gpu.thread_id x
      %2 = arith.constant true
      tw.async_copy %0[%1, %1], %arg0[%1], %2 {elements = 8}
      tw.async_commit
      tw.async_wait {pending = 0}
      %3:2 = tw.load_matrix %0[%1, %1] {transpose = 1} : vector<2xf16>, vector<2xf16>
      %4 = arith.constant 0.000000e+00 : f32
      %5:4 = tw.mma %3#0, %3#1, %3#0, %4, %4, %4, %4 {shape = [16, 8, 8]} : f32, f32, f32, f32
      %6 = tw.shuffle_xor %5#3 {mask = 16} : f32
      %7 = tw.lanes %1 {width = 8} (%arg1) {
        %8 = tw.round_tf32 %6 : f32
        tw.yield %8 : f32
      } : vector<8xf32>
      gpu.return
    }
  }
}

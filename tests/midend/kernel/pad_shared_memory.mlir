// RUN: tilewright opt %s --target cuda:sm_75 --pad-shared-memory | FileCheck %s
module {
  gpu.module @kernels {
    // CHECK-LABEL: @columns_are_padded_and_rows_are_not
    // CHECK-NEXT: memref.alloc() : memref<32x32xf32, strided<[33, 1]>, 3>
    // CHECK-NEXT: memref.alloc() : memref<32x32xf32, 3>
    gpu.func @columns_are_padded_and_rows_are_not() kernel attributes {threads = 32} {
      %by_column = memref.alloc() : memref<32x32xf32, 3>
      %by_row = memref.alloc() : memref<32x32xf32, 3>
      %t = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %x = memref.load %by_column[%t, %c0] : memref<32x32xf32, 3>
      memref.store %x, %by_row[%c0, %t] : memref<32x32xf32, 3>
      gpu.return
    }
    // CHECK-LABEL: @matrix_rows_stay_aligned
    // CHECK-NEXT: memref.alloc() : memref<2x32x64xf16, strided<[2304, 72, 1]>, 3>
    gpu.func @matrix_rows_stay_aligned() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<2x32x64xf16, 3>
      %t = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %x = tw.load_matrix %tile[%c0, %t, %c0] : vector<2xf16>
      gpu.return
    }
    // CHECK-LABEL: @copied_matrix_rows_are_swizzled
    // CHECK-NEXT: memref.alloc() {swizzle = 128} : memref<32x64xf16, 3>
    gpu.func @copied_matrix_rows_are_swizzled(%source: memref<256xf16>) kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<32x64xf16, 3>
      %t = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %true = arith.constant true
      "tw.async_copy"(%tile, %t, %c0, %source, %c0, %true) {elements = 8} : (memref<32x64xf16, 3>, index, index, memref<256xf16>, index, i1) -> ()
      %x = tw.load_matrix %tile[%t, %c0] : vector<2xf16>
      gpu.return
    }
    // CHECK-LABEL: @no_room_to_pad
    // CHECK-NEXT: memref.alloc() : memref<512x32xf32, 3>
    gpu.func @no_room_to_pad() kernel attributes {threads = 32} {
      %tile = memref.alloc() : memref<512x32xf32, 3>
      %t = gpu.thread_id x
      %c0 = arith.constant 0 : index
      %x = memref.load %tile[%t, %c0] : memref<512x32xf32, 3>
      gpu.return
    }
  }
}

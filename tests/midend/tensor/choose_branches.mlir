// RUN: tilewright opt %s --target cpu:avx2 --choose-branches | FileCheck %s --check-prefix CPU
// RUN: tilewright opt %s --target cuda:sm_80 --choose-branches | FileCheck %s --check-prefix GPU

// CPU-NOT: tw.slot
// CPU-NOT: tw.branch
// CPU: return %arg1, %arg1

// GPU: tw.branch {condition = s0 - 1024, cooperative = 1}
// GPU-NOT: tw.branch
// GPU: %[[CHOSEN:.*]] = tw.fetch
// GPU-NEXT: return %arg0, %[[CHOSEN]]

module attributes {tw.symbols = [#tw.symbol<s0, "n">], tw.level = "tensor"} {
  func.func @both(%first: tensor<?xf32, #tw.shape<s0>>, %second: tensor<?xf32, #tw.shape<s0>>)
      -> (tensor<?xf32, #tw.shape<s0>>, tensor<?xf32, #tw.shape<s0>>) {
    %a = tw.slot : memref<i8>
    tw.branch {condition = 0, cooperative = 1} () {
      tw.keep %a, %first
    } () {
      tw.keep %a, %second
    }
    %always = tw.fetch %a : tensor<?xf32, #tw.shape<s0>>
    %b = tw.slot : memref<i8>
    tw.branch {condition = s0 - 1024, cooperative = 1} () {
      tw.keep %b, %first
    } () {
      tw.keep %b, %second
    }
    %if_long = tw.fetch %b : tensor<?xf32, #tw.shape<s0>>
    return %always, %if_long : tensor<?xf32, #tw.shape<s0>>, tensor<?xf32, #tw.shape<s0>>
  }
}

// Named sizes are declared after the symbols, each after those that it holds, and read back the same.
// RUN: tilewright opt %s -o %t && tilewright opt %t | diff %t -
// RUN: FileCheck %s < %t
// CHECK: #tw.symbol<s0, "rows">,
// CHECK-NEXT: #tw.size<n0 = s0 * 2 + 1>,
// CHECK-NEXT: #tw.size<n1 = min(n0, 40)>]
// CHECK: tw.assert {condition = n1 - 3
module attributes {tw.symbols = [#tw.symbol<s0, "rows">, #tw.size<unused = s0 + 5>, #tw.size<odd = s0 * 2 + 1>,
                                 #tw.size<capped = min(odd, 40)>]} {
  func.func @main(%x: tensor<?xf32, #tw.shape<s0>>) -> tensor<?xf32, #tw.shape<s0>> {
    tw.assert {condition = capped - 3, message = "too few rows"}
    return %x : tensor<?xf32, #tw.shape<s0>>
  }
}

// MLIR's generic form reads as the custom one does, with a byte order mark and any line ending.
// RUN: tilewright opt %s -o %t && FileCheck %s < %t
// RUN: printf '\357\273\277' > %t.windows && sed 's/$/\r/' %s >> %t.windows
// RUN: tilewright opt %t.windows | diff %t -
// RUN: tr '\n' '\r' < %s | tilewright opt - | diff %t -
// RUN: %if mlir-opt %{ mlir-opt %t --mlir-print-op-generic | tilewright opt - | diff %t - %}

// CHECK: func.func @main(%arg0: tensor<?xf32>, %arg1: index) -> tensor<?xf32> {
// CHECK-NEXT: %0 = arith.constant 2.500000e+00 : f32
// CHECK-NEXT: %1 = scf.for %arg2 = %arg1 to %arg1 step %arg1 iter_args(%arg3 = %arg0) -> (tensor<?xf32>) {
// CHECK-NEXT: %2 = arith.mulf %0, %0 : f32
// CHECK-NEXT: %3 = arith.cmpf olt, %0, %2 : f32
// CHECK-NEXT: %4 = tensor.insert %2 into %arg3[%arg2] : tensor<?xf32>
"builtin.module"() ({
  "func.func"() <{function_type = (tensor<?xf32>, index) -> tensor<?xf32>, sym_name = "main"}> ({
  ^bb0(%t: tensor<?xf32>, %n: index):
    %x = "arith.constant"() <{value = 2.5 : f32}> : () -> f32
    %r = "scf.for"(%n, %n, %n, %t) ({
    ^bb0(%i: index, %u: tensor<?xf32>):
      %y = "arith.mulf"(%x, %x) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %less = "arith.cmpf"(%x, %y) <{predicate = 4 : i64}> : (f32, f32) -> i1
      %v = "tensor.insert"(%y, %u, %i) : (f32, tensor<?xf32>, index) -> tensor<?xf32>
      "scf.yield"(%v) : (tensor<?xf32>) -> ()
    }) : (index, index, index, tensor<?xf32>) -> tensor<?xf32>
    "func.return"(%r) : (tensor<?xf32>) -> ()
  }) : () -> ()
}) : () -> ()

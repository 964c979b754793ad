// RUN: tilewright opt %s --affine-licm | FileCheck %s

// CHECK-LABEL: @only_what_is_safe
// CHECK: arith.muli
// CHECK: affine.for
// CHECK-NEXT: arith.divsi
// CHECK-NEXT: memref.load %arg3[]
// CHECK-NEXT: scf.for
// CHECK-NEXT: memref.load
// CHECK-NEXT: arith.addi
func.func @only_what_is_safe(%x: i32, %y: i32, %n: index, %read: memref<i32>) {
  %written = memref.alloc() : memref<i32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  affine.for %i = 0 to %n {
    scf.for %j = %c0 to %c4 step %c1 {
      %square = arith.muli %x, %x : i32
      %quotient = arith.divsi %square, %y : i32
      %stable = memref.load %read[] : memref<i32>
      %changing = memref.load %written[] : memref<i32>
      %partial = arith.addi %changing, %quotient : i32
      %sum = arith.addi %partial, %stable : i32
      memref.store %sum, %written[] : memref<i32>
    }
  }
  return
}

// CHECK-LABEL: @maps_that_divide
// CHECK: floordiv 2
// CHECK-NEXT: affine.for
// CHECK-NEXT: floordiv s0
// CHECK-NEXT: affine.min
func.func @maps_that_divide(%n: index, %m: memref<?x?xindex>) {
  affine.for %i = 0 to %n {
    %a = affine.apply affine_map<()[s] -> (7 floordiv s)>()[%n]
    %b = affine.min affine_map<()[s] -> (3, 7 mod s)>()[%n]
    %c = affine.apply affine_map<()[s] -> (s floordiv 2)>()[%n]
    memref.store %c, %m[%a, %b] : memref<?x?xindex>
  }
  return
}

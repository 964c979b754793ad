// RUN: tilewright opt %s --expand-math --dce --target cpu:avx2 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: tilewright opt %s --expand-math --dce --target cpu:sse2 | FileCheck %s --check-prefixes=CHECK,SSE2

// The constant goes first, which is the order in which one x86 instruction passes a NaN on.
// CHECK-LABEL: @relu
// CHECK: %[[ZERO:.*]] = arith.constant
// CHECK-NEXT: %[[X:.*]] = vector.load
// CHECK-NEXT: %[[BELOW:.*]] = arith.cmpf ogt, %[[ZERO]], %[[X]]
// CHECK-NEXT: arith.select %[[BELOW]], %[[ZERO]], %[[X]]
// CHECK-NEXT: vector.store
gpu.func @relu(%m: memref<4xf32, 1>, %i: index) kernel attributes {grid = 1, threads = 1, scalars = [0]} {
  %zero = arith.constant dense<0.0> : vector<4xf32>
  %x = vector.load %m[%i] : memref<4xf32, 1>, vector<4xf32>
  %y = arith.maximumf %x, %zero : vector<4xf32>
  vector.store %y, %m[%i] : memref<4xf32, 1>, vector<4xf32>
  gpu.return
}

// CHECK-LABEL: @exp
// AVX2-COUNT-10: math.fma
// CHECK-NOT: {{math\.|divf|scf\.}}
// CHECK: gpu.return
gpu.func @exp(%m: memref<1xf32, 1>, %i: index) kernel attributes {grid = 1, threads = 1, scalars = [0]} {
  %x = memref.load %m[%i] : memref<1xf32, 1>
  %y = math.exp %x : f32
  memref.store %y, %m[%i] : memref<1xf32, 1>
  gpu.return
}

// CHECK-LABEL: @erf
// CHECK-NOT: math.erf
// CHECK: arith.divf
// CHECK-NOT: arith.divf
// CHECK: gpu.return
gpu.func @erf(%m: memref<1xf32, 1>, %i: index) kernel attributes {grid = 1, threads = 1, scalars = [0]} {
  %x = memref.load %m[%i] : memref<1xf32, 1>
  %y = math.erf %x : f32
  memref.store %y, %m[%i] : memref<1xf32, 1>
  gpu.return
}

// CHECK-LABEL: @half
// AVX2: arith.extf
// AVX2-NEXT: math.floor {{.*}} : f32
// AVX2-NEXT: arith.truncf
// SSE2-NOT: {{extf|truncf|floor}}
// CHECK: gpu.return
gpu.func @half(%m: memref<1xf16, 1>, %i: index) kernel attributes {grid = 1, threads = 1, scalars = [0]} {
  %x = memref.load %m[%i] : memref<1xf16, 1>
  %y = math.floor %x : f16
  memref.store %y, %m[%i] : memref<1xf16, 1>
  gpu.return
}

// Only a divisor that may be 0 or -1 is guarded.
// CHECK-LABEL: @divide
// CHECK-NOT: arith.select
// CHECK: arith.divsi
// CHECK: %[[SAFE:.*]] = arith.select
// CHECK-NEXT: arith.remsi %{{.*}}, %[[SAFE]]
gpu.func @divide(%m: memref<1xi32, 1>, %i: index) kernel attributes {grid = 1, threads = 1, scalars = [0]} {
  %seven = arith.constant 7 : i32
  %x = memref.load %m[%i] : memref<1xi32, 1>
  %y = arith.divsi %x, %seven : i32
  %z = arith.remsi %x, %y : i32
  memref.store %z, %m[%i] : memref<1xi32, 1>
  gpu.return
}

// RUN: taper-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %n = core.dim %x, 0 : tensor<?x3xf32>
  %0 = core.cast %x : tensor<?x3xf32> -> tensor<?x3xf32>
  %1 = core.refine %0 sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  %2 = core.reshape %1 sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  %3 = core.transpose %2 [0, 1] : tensor<?x3xf32> -> tensor<?x3xf32>
  %4 = core.broadcast %3 [0, 1] sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  %5 = core.slice %4[0, 0] steps [1, 1] sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  %6 = core.pad reflect %5[0, 0] sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  %7 = core.concat %6 axis 0 sizes(%n) : tensor<?x3xf32> -> tensor<?x3xf32>
  return %7 : tensor<?x3xf32>
}

// Equal types do not prove equal sizes.
// CHECK-LABEL: @other_size
// CHECK-NEXT: core.slice
// CHECK-NEXT: core.refine
func.func @other_size(%x: tensor<?xf32>, %n: index) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = core.slice %x[0] steps [1] sizes(%n) : tensor<?xf32> -> tensor<?xf32>
  %1 = core.refine %x sizes(%n) : tensor<?xf32> -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: core.reshape %arg0 : tensor<2x3x4xf32> -> tensor<24xf32>
// CHECK-NEXT: core.transpose %arg0 [2, 1, 0]
// CHECK-NEXT: core.broadcast %arg0 [1, 2, 4] : tensor<2x3x4xf32> -> tensor<6x2x3x5x4xf32>
// CHECK-NEXT: return
func.func @chains(%x: tensor<2x3x4xf32>) -> (tensor<24xf32>, tensor<4x3x2xf32>, tensor<6x2x3x5x4xf32>) {
  %0 = core.reshape %x : tensor<2x3x4xf32> -> tensor<6x4xf32>
  %1 = core.reshape %0 : tensor<6x4xf32> -> tensor<24xf32>
  %2 = core.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %3 = core.transpose %2 [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  %4 = core.broadcast %x [0, 1, 3] : tensor<2x3x4xf32> -> tensor<2x3x5x4xf32>
  %5 = core.broadcast %4 [1, 2, 3, 4] : tensor<2x3x5x4xf32> -> tensor<6x2x3x5x4xf32>
  return %1, %3, %5 : tensor<24xf32>, tensor<4x3x2xf32>, tensor<6x2x3x5x4xf32>
}

// CHECK-LABEL: @sizes
// CHECK-NEXT: %[[THREE:.*]] = arith.constant 3 : index
// CHECK-NEXT: %[[ROWS:.*]] = core.dim %arg0, 0
// CHECK-NEXT: return %[[THREE]], %[[ROWS]], %arg1
func.func @sizes(%x: tensor<?x3xf32>, %n: index) -> (index, index, index) {
  %0 = core.transpose %x [1, 0] : tensor<?x3xf32> -> tensor<3x?xf32>
  %1 = core.exp %0 : tensor<3x?xf32>
  %2 = core.iota sizes(%n) : tensor<?xsi64>
  %a = core.dim %1, 0 : tensor<3x?xf32>
  %b = core.dim %1, 1 : tensor<3x?xf32>
  %c = core.dim %2, 0 : tensor<?xsi64>
  return %a, %b, %c : index, index, index
}

// CHECK-LABEL: @splats
// CHECK-NEXT: %[[NINE:.*]] = core.constant dense<9.000000e+00> : tensor<1000x1000xf32>
// CHECK-NEXT: return %[[NINE]]
func.func @splats() -> tensor<1000x1000xf32> {
  %three = arith.constant 3 : i64
  %0 = core.from_scalar %three : i64 -> tensor<si64>
  %1 = core.cast %0 : tensor<si64> -> tensor<f32>
  %2 = core.broadcast %1 [] : tensor<f32> -> tensor<1000x1000xf32>
  %3 = core.mul %2, %2 : tensor<1000x1000xf32>
  %4 = core.reverse %3 [0] : tensor<1000x1000xf32>
  return %4 : tensor<1000x1000xf32>
}

// CHECK-LABEL: @small_literals
// CHECK-NEXT: %[[SUMS:.*]] = core.constant dense<[144, 146, 152]> : tensor<3xui8>
// CHECK-NEXT: return %[[SUMS]]
func.func @small_literals() -> tensor<3xui8> {
  %0 = core.constant dense<[200, 1, 3]> : tensor<3xui8>
  %1 = core.add %0, %0 : tensor<3xui8>
  %2 = core.scan sum %1 axis 0 : tensor<3xui8>
  return %2 : tensor<3xui8>
}

// CHECK-LABEL: @weights_large_results_and_iotas_stay
// CHECK: core.neg
// CHECK: core.broadcast
// CHECK: core.iota
func.func @weights_large_results_and_iotas_stay() -> (tensor<2xf32>, tensor<100x2xf32>, tensor<2xsi64>) {
  %weight = core.constant dense_resource<weight> : tensor<2xf32>
  %literal = core.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = core.neg %weight : tensor<2xf32>
  %1 = core.broadcast %literal [1] : tensor<2xf32> -> tensor<100x2xf32>
  %2 = core.iota : tensor<2xsi64>
  return %0, %1, %2 : tensor<2xf32>, tensor<100x2xf32>, tensor<2xsi64>
}

// x + 0 is not x for -0, and a narrowing cast does not come back.
// CHECK-LABEL: @every_bit_is_kept
// CHECK: core.add
// CHECK-COUNT-2: core.cast
func.func @every_bit_is_kept(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = core.constant dense<0.0> : tensor<2xf32>
  %0 = core.add %x, %zero : tensor<2xf32>
  %1 = core.cast %0 : tensor<2xf32> -> tensor<2xf16>
  %2 = core.cast %1 : tensor<2xf16> -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @checks
// CHECK-NOT: "holds"
// CHECK: core.assert %false, "fails"
// CHECK-NEXT: core.guard %arg0, %{{.*}}, "fails"
func.func @checks(%x: tensor<2xf32>) -> tensor<2xf32> {
  %true = arith.constant true
  %false = arith.constant false
  %all = core.constant dense<true> : tensor<2xi1>
  %some = core.constant dense<[true, false]> : tensor<2xi1>
  core.assert %true, "holds"
  %0 = core.guard %x, %all, "holds" : tensor<2xf32>
  core.assert %false, "fails"
  %1 = core.guard %0, %some, "fails" : tensor<2xf32>
  return %1 : tensor<2xf32>
}

{-# dialect_resources: {builtin: {weight: "0x040000000000803F00000040"}} #-}

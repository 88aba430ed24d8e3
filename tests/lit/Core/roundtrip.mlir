// Every assembly format survives its own text, the generic form and bytecode.
// RUN: taper-opt %s | taper-opt | FileCheck %s
// RUN: taper-opt %s --mlir-print-op-generic | taper-opt | FileCheck %s
// RUN: taper-opt %s --emit-bytecode | taper-opt | FileCheck %s

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<?x3xf32>, %n: tensor<2xui8>) {
  // CHECK: core.round_even %arg0 : tensor<?x3xf32>
  %0 = core.round_even %x : tensor<?x3xf32>
  // CHECK: core.shift_left %arg1, %arg1 : tensor<2xui8>
  %1 = core.shift_left %n, %n : tensor<2xui8>
  // CHECK: %[[LESS:.*]] = core.lt %arg0, %0 : tensor<?x3xf32>
  %2 = core.lt %x, %0 : tensor<?x3xf32>
  // CHECK: core.select %[[LESS]], %arg0, %0 : tensor<?x3xf32>
  %3 = core.select %2, %x, %0 : tensor<?x3xf32>
  // CHECK: core.cast %arg1 : tensor<2xui8> -> tensor<2xbf16>
  %4 = core.cast %n : tensor<2xui8> -> tensor<2xbf16>
  return
}

// CHECK-LABEL: @sources
func.func @sources(%n: index) {
  // CHECK: core.constant dense<[1, -2]> : tensor<2xsi32>
  %0 = core.constant dense<[1, -2]> : tensor<2xsi32>
  // CHECK: core.constant dense_resource<weight> : tensor<2xf32>
  %1 = core.constant dense_resource<weight> : tensor<2xf32>
  // CHECK: core.from_scalar %arg0 : index -> tensor<si64>
  %2 = core.from_scalar %n : index -> tensor<si64>
  // CHECK: core.iota : tensor<4xsi64>
  %3 = core.iota : tensor<4xsi64>
  // CHECK: core.iota sizes(%arg0) : tensor<?xsi64>
  %4 = core.iota sizes(%n) : tensor<?xsi64>
  return
}

// CHECK-LABEL: @checks
func.func @checks(%x: tensor<?xsi64>, %valid: tensor<?xi1>, %ok: i1) {
  // CHECK: core.dim %arg0, 0 : tensor<?xsi64>
  %n = core.dim %x, 0 : tensor<?xsi64>
  // CHECK: core.assert %arg2, "plain"
  core.assert %ok, "plain"
  // CHECK: core.assert %arg2, "size {0}"(%0 : index)
  core.assert %ok, "size {0}"(%n : index)
  // CHECK: core.guard %arg0, %arg1, "{0} of {1}"(%0 : index) : tensor<?xsi64>
  %0 = core.guard %x, %valid, "{0} of {1}"(%n : index) : tensor<?xsi64>
  return
}

// CHECK-LABEL: @movement
func.func @movement(%x: tensor<2x3xf32>, %n: index, %v: tensor<f32>, %i: tensor<5xsi64>) {
  // CHECK: core.refine %arg0 sizes(%arg1) : tensor<2x3xf32> -> tensor<?x3xf32>
  %0 = core.refine %x sizes(%n) : tensor<2x3xf32> -> tensor<?x3xf32>
  // CHECK: core.reshape %arg0 : tensor<2x3xf32> -> tensor<6xf32>
  %1 = core.reshape %x : tensor<2x3xf32> -> tensor<6xf32>
  // CHECK: core.transpose %arg0 [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %2 = core.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  // CHECK: core.broadcast %arg0 [0, 2] sizes(%arg1) : tensor<2x3xf32> -> tensor<2x?x3xf32>
  %3 = core.broadcast %x [0, 2] sizes(%n) : tensor<2x3xf32> -> tensor<2x?x3xf32>
  // CHECK: core.slice %arg0 [%arg1, 0] steps [1, 2] : tensor<2x3xf32> -> tensor<1x2xf32>
  %4 = core.slice %x[%n, 0] steps [1, 2] : tensor<2x3xf32> -> tensor<1x2xf32>
  // CHECK: core.reverse %arg0 [1] : tensor<2x3xf32>
  %5 = core.reverse %x [1] : tensor<2x3xf32>
  // CHECK: core.pad reflect %arg0 [0, 2] : tensor<2x3xf32> -> tensor<2x6xf32>
  %6 = core.pad reflect %x[0, 2] : tensor<2x3xf32> -> tensor<2x6xf32>
  // CHECK: core.pad constant %arg0 [%arg1, 0] with(%arg2 : tensor<f32>) sizes(%arg1) :
  %7 = core.pad constant %x[%n, 0] with(%v : tensor<f32>) sizes(%n) : tensor<2x3xf32> -> tensor<?x3xf32>
  // CHECK: core.concat %arg0, %arg0 axis 1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x6xf32>
  %8 = core.concat %x, %x axis 1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x6xf32>
  // CHECK: core.gather %arg0[%arg3] axes [1] at 0 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5x2xf32>
  %9 = core.gather %x[%i] axes [1] at 0 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5x2xf32>
  // CHECK: core.scatter %9 into %arg0[%arg3] axes [1] at 0 : tensor<5x2xf32> into tensor<2x3xf32>, tensor<5xsi64>
  %10 = core.scatter %9 into %x[%i] axes [1] at 0 : tensor<5x2xf32> into tensor<2x3xf32>, tensor<5xsi64>
  // CHECK: core.scatter sum %9 into %arg0[%arg3]
  %11 = core.scatter sum %9 into %x[%i] axes [1] at 0 : tensor<5x2xf32> into tensor<2x3xf32>, tensor<5xsi64>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: tensor<1x4x4xf32>, %w: tensor<6x2x3xf32>) {
  // CHECK: core.reduce max %arg0 [0, 2] : tensor<1x4x4xf32> -> tensor<4xf32>
  %0 = core.reduce max %x [0, 2] : tensor<1x4x4xf32> -> tensor<4xf32>
  // CHECK: core.scan product %arg0 axis 1 : tensor<1x4x4xf32>
  %1 = core.scan product %x axis 1 : tensor<1x4x4xf32>
  // CHECK: core.window_reduce min %arg0 window [2] strides [2] dilations [1] low [1] high [1] :
  %2 = core.window_reduce min %x window [2] strides [2] dilations [1] low [1] high [1]
      : tensor<1x4x4xf32> -> tensor<1x4x3xf32>
  // CHECK: core.matmul %arg0, %arg0 : tensor<1x4x4xf32>, tensor<1x4x4xf32> -> tensor<1x4x4xf32>
  %3 = core.matmul %x, %x : tensor<1x4x4xf32>, tensor<1x4x4xf32> -> tensor<1x4x4xf32>
  // CHECK: core.convolution %arg0, %arg1 strides [1] dilations [1] low [0] high [1] groups 2 :
  %4 = core.convolution %x, %w strides [1] dilations [1] low [0] high [1] groups 2
      : tensor<1x4x4xf32>, tensor<6x2x3xf32> -> tensor<1x6x3xf32>
  return
}

// CHECK-LABEL: @composite
func.func @composite(%x: tensor<2xf32>) {
  // CHECK: core.composite "square"(%arg0) {axis = 0 : i64} : (tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: core.yield %{{.*}} : tensor<2xf32>
  %0 = core.composite "square"(%x) {axis = 0} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%y: tensor<2xf32>):
    %1 = core.mul %y, %y : tensor<2xf32>
    core.yield %1 : tensor<2xf32>
  }
  return
}

// What the export looks like, as stock mlir-opt reads it. tests/core checks its numbers.
// RUN: taper-opt %s --convert-core-to-linalg --torch-verify-linalg-on-tensors-backend-contract \
// RUN:   | mlir-opt --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @signedness
// CHECK-SAME: (%arg0: tensor<2xi8> {taper.unsigned}, %arg1: tensor<2xi8>) -> (tensor<2xi8> {taper.unsigned}, tensor<2xi8>)
// CHECK: arith.maxui
// CHECK: arith.maxsi
func.func @signedness(%u: tensor<2xui8>, %s: tensor<2xsi8>) -> (tensor<2xui8>, tensor<2xsi8>) {
  %0 = core.max %u, %u : tensor<2xui8>
  %1 = core.max %s, %s : tensor<2xsi8>
  return %0, %1 : tensor<2xui8>, tensor<2xsi8>
}

// CHECK-LABEL: @broadcasts_take_no_memory
// CHECK: tensor.empty(%arg2) : tensor<?x3xf32>
// CHECK-NEXT: linalg.generic
// CHECK-SAME: affine_map<(d0, d1) -> (0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME: ins(%arg0, %arg1 :
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @broadcasts_take_no_memory(%c: tensor<1x3xi1>, %x: tensor<f32>, %n: index) -> tensor<?x3xf32> {
  %one = core.constant dense<1.0> : tensor<f32>
  %0 = core.broadcast %c [0, 1] sizes(%n) : tensor<1x3xi1> -> tensor<?x3xi1>
  %1 = core.broadcast %x [] sizes(%n) : tensor<f32> -> tensor<?x3xf32>
  %2 = core.broadcast %one [] sizes(%n) : tensor<f32> -> tensor<?x3xf32>
  %3 = core.select %0, %1, %2 : tensor<?x3xf32>
  return %3 : tensor<?x3xf32>
}

// CHECK-LABEL: @weights
// CHECK-NEXT: arith.constant dense_resource<weight> : tensor<2xi32>
func.func @weights() -> tensor<2xsi32> {
  %0 = core.constant dense_resource<weight> : tensor<2xsi32>
  return %0 : tensor<2xsi32>
}

// CHECK-LABEL: @checks
// CHECK: cf.assert %arg2, "{{.*}}? is not 7"
// CHECK: linalg.generic
// CHECK: cf.assert %in_0, "{{.*}}index ? is beyond 7"
func.func @checks(%x: tensor<2xsi64>, %valid: tensor<2xi1>, %ok: i1, %n: i64) -> tensor<2xsi64> {
  %seven = arith.constant 7 : index
  core.assert %ok, "{0} is not {1}"(%n, %seven : i64, index)
  %0 = core.guard %x, %valid, "index {0} is beyond {1}"(%seven : index) : tensor<2xsi64>
  return %0 : tensor<2xsi64>
}

// CHECK-LABEL: @reverse
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>]
// CHECK: linalg.index 0
// CHECK: tensor.extract %arg0
func.func @reverse(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = core.reverse %x [0] : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @reflect
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>]
// CHECK: linalg.index 1
// CHECK: tensor.extract %arg0
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @reflect(%x: tensor<?x5xf32>, %n: index) -> tensor<?x8xf32> {
  %0 = core.pad reflect %x[1, 2] sizes(%n) : tensor<?x5xf32> -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// CHECK-LABEL: @reshape_keeps_shared_axes
// CHECK: tensor.expand_shape %arg0 {{\[\[}}0], [1], [2, 3]]
func.func @reshape_keeps_shared_axes(%x: tensor<?x?x12xf32>) -> tensor<?x?x3x4xf32> {
  %m = core.dim %x, 0 : tensor<?x?x12xf32>
  %n = core.dim %x, 1 : tensor<?x?x12xf32>
  %0 = core.reshape %x sizes(%m, %n) : tensor<?x?x12xf32> -> tensor<?x?x3x4xf32>
  return %0 : tensor<?x?x3x4xf32>
}

// CHECK-LABEL: @only_long_sums_widen
// CHECK: arith.addf %{{.*}} : f32
// CHECK: arith.addf %{{.*}} : f64
func.func @only_long_sums_widen(%x: tensor<10x100000xf32>) -> (tensor<100000xf32>, tensor<10xf32>) {
  %0 = core.reduce sum %x [0] : tensor<10x100000xf32> -> tensor<100000xf32>
  %1 = core.reduce sum %x [1] : tensor<10x100000xf32> -> tensor<10xf32>
  return %0, %1 : tensor<100000xf32>, tensor<10xf32>
}

// CHECK-LABEL: @matmuls
// CHECK: linalg.matmul ins(%arg0, %arg0
// CHECK: linalg.batch_matmul ins(%{{.*}} : tensor<6x4x4xf32>, tensor<6x4x4xf32>)
func.func @matmuls(%x: tensor<4x4xf32>, %y: tensor<2x3x4x4xf32>) -> (tensor<4x4xf32>, tensor<2x3x4x4xf32>) {
  %0 = core.matmul %x, %x : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  %1 = core.matmul %y, %y : tensor<2x3x4x4xf32>, tensor<2x3x4x4xf32> -> tensor<2x3x4x4xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<2x3x4x4xf32>
}

// CHECK-LABEL: @convolutions
// CHECK: tensor.pad %arg0 low[0, 0, 1, 0] high[0, 0, 0, 1]
// CHECK: linalg.conv_2d_nchw_fchw
// CHECK: linalg.conv_2d_ngchw_gfchw
// CHECK: linalg.depthwise_conv_2d_nchw_chw
func.func @convolutions(%x: tensor<1x4x5x5xf32>, %full: tensor<4x4x3x3xf32>,
    %grouped: tensor<4x2x3x3xf32>, %depthwise: tensor<4x1x2x2xf32>) -> tensor<1x4x1x1xf32> {
  %0 = core.convolution %x, %full strides [1, 1] dilations [1, 1] low [1, 0] high [0, 1] groups 1
      : tensor<1x4x5x5xf32>, tensor<4x4x3x3xf32> -> tensor<1x4x4x4xf32>
  %1 = core.convolution %0, %grouped strides [1, 1] dilations [1, 1] low [0, 0] high [0, 0] groups 2
      : tensor<1x4x4x4xf32>, tensor<4x2x3x3xf32> -> tensor<1x4x2x2xf32>
  %2 = core.convolution %1, %depthwise strides [1, 1] dilations [1, 1] low [0, 0] high [0, 0] groups 4
      : tensor<1x4x2x2xf32>, tensor<4x1x2x2xf32> -> tensor<1x4x1x1xf32>
  return %2 : tensor<1x4x1x1xf32>
}

// CHECK-LABEL: @pools
// CHECK: linalg.pooling_nchw_max
// CHECK: linalg.pooling_nchw_sum
// CHECK: linalg.pooling_nhwc_min
func.func @pools(%x: tensor<1x2x8x8xf32>) -> tensor<1x2x1x1xf32> {
  %0 = core.window_reduce max %x window [2, 2] strides [2, 2] dilations [1, 1] low [0, 0] high [0, 0]
      : tensor<1x2x8x8xf32> -> tensor<1x2x4x4xf32>
  %1 = core.window_reduce sum %0 window [2, 2] strides [2, 2] dilations [1, 1] low [0, 0] high [0, 0]
      : tensor<1x2x4x4xf32> -> tensor<1x2x2x2xf32>
  %2 = core.window_reduce min %1 window [2, 2] strides [2, 2] dilations [1, 1] low [0, 0] high [0, 0]
      : tensor<1x2x2x2xf32> -> tensor<1x2x1x1xf32>
  return %2 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @composite_in_a_branch
// CHECK: scf.if %arg1 -> (tensor<2xi32>)
// CHECK: arith.muli
func.func @composite_in_a_branch(%x: tensor<2xsi32>, %c: i1) -> tensor<2xsi32> {
  %0 = scf.if %c -> tensor<2xsi32> {
    %1 = core.composite "square"(%x) {} : (tensor<2xsi32>) -> tensor<2xsi32> {
    ^bb0(%y: tensor<2xsi32>):
      %2 = core.mul %y, %y : tensor<2xsi32>
      core.yield %2 : tensor<2xsi32>
    }
    scf.yield %1 : tensor<2xsi32>
  } else {
    scf.yield %x : tensor<2xsi32>
  }
  return %0 : tensor<2xsi32>
}

{-# dialect_resources: {builtin: {weight: "0x040000000100000002000000"}} #-}

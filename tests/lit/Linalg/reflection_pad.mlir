// A reflection is one generic that computes where it reads. As indexing maps it
// would need negative coefficients, which upstream's tiling and fusion get wrong.
// RUN: taper-opt %{cases}/reflection_pad2d.mlir --convert-torch-to-linalg \
// RUN:   | mlir-opt --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=CASE --implicit-check-not=linalg.generic
// RUN: taper-opt %s --convert-torch-to-linalg | mlir-opt --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic

// CASE: %[[PADDED:.*]] = linalg.generic
// CASE-SAME: indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>]
// CASE: linalg.index 3
// CASE: tensor.extract %arg0
// CASE: return %[[PADDED]] : tensor<1x2x7x8xf32>

// CHECK-LABEL: @pad1d_dynamic
// CHECK: cf.assert {{.*}}cannot reflect
// CHECK: %[[PADDED:.*]] = linalg.generic
// CHECK-SAME: indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>]
// CHECK: linalg.index 1
// CHECK: tensor.extract
// CHECK: return %[[PADDED]] : tensor<2x?xf32>
func.func @pad1d_dynamic(%x: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2,?],f32> {
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %padding = torch.prim.ListConstruct %int3, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.reflection_pad1d %x, %padding : !torch.vtensor<[2,?],f32>, !torch.list<int> -> !torch.vtensor<[2,?],f32>
  return %0 : !torch.vtensor<[2,?],f32>
}

// CHECK-LABEL: @pad3d
// CHECK: %[[PADDED:.*]] = linalg.generic
// CHECK-SAME: indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>]
// CHECK: linalg.index 3
// CHECK: tensor.extract %arg0
// CHECK: return %[[PADDED]] : tensor<2x5x7x8xf32>
func.func @pad3d(%x: !torch.vtensor<[2,3,4,5],f32>) -> !torch.vtensor<[2,5,7,8],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %padding = torch.prim.ListConstruct %int2, %int1, %int1, %int2, %int1, %int1 : (!torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.reflection_pad3d %x, %padding : !torch.vtensor<[2,3,4,5],f32>, !torch.list<int> -> !torch.vtensor<[2,5,7,8],f32>
  return %0 : !torch.vtensor<[2,5,7,8],f32>
}

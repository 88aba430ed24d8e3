// RUN: taper-opt %s --torch-to-core-pipeline | FileCheck %s --check-prefix=CORE
// RUN: taper-opt %s --convert-torch-to-linalg | mlir-opt | FileCheck %s
// RUN: taper-opt %s --pass-pipeline='builtin.module(torch-backend-to-linalg-on-tensors-backend-pipeline)' | mlir-opt | FileCheck %s

// CORE: @sine(%arg0: tensor<?xf32>) -> tensor<?xf32>
// CORE: core.sin
// CHECK: linalg.generic
// CHECK: math.sin
func.func @sine(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %unused = torch.aten.linalg_matrix_exp %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  %0 = torch.aten.sin %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %0 : !torch.vtensor<[?],f32>
}

// A conversion leaves signatures alone, and two more passes finish the job.
// RUN: torch-mlir-opt %s --convert-torch-to-linalg | FileCheck %s --check-prefix=CASTS
// RUN: taper-opt %s -p 'builtin.module(func.func(convert-torch-to-linalg,convert-torch-to-scf,convert-torch-to-arith))' \
// RUN:   | taper-opt | FileCheck %s --check-prefix=CASTS
// RUN: taper-opt %s --torch-backend-to-linalg-on-tensors-backend-pipeline | mlir-opt > %t
// RUN: FileCheck %s < %t
// RUN: taper-opt %s --convert-torch-to-linalg --torch-func-backend-type-conversion \
// RUN:   | taper-opt --torch-finalizing-backend-type-conversion | mlir-opt | diff - %t
// RUN: taper-opt %s --convert-torch-to-linalg | mlir-opt | diff - %t
// RUN: torch-mlir-opt %s --convert-torch-to-linalg \
// RUN:   | not taper-opt --torch-finalizing-backend-type-conversion 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: taper-opt %s -p 'torch-backend-to-linalg-on-tensors-backend-pipeline{allow-non-finites=False}' \
// RUN:   | FileCheck %s --check-prefix=FINITE

// EARLY: has no inverse to cancel it

// CASTS-LABEL: @scale(%arg0: !torch.vtensor<[?],si32>, %arg1: !torch.int)
// CASTS: torch_c.to_builtin_tensor %arg0 : !torch.vtensor<[?],si32> -> tensor<?xi32>
// CASTS: torch_c.to_i64 %arg1
// CASTS: linalg.generic
// CASTS: %[[TENSOR:.*]] = torch_c.from_builtin_tensor
// CASTS: %[[NUMBER:.*]] = torch_c.from_i64
// CASTS: return %[[TENSOR]], %[[NUMBER]]
// CHECK-LABEL: @scale(%arg0: tensor<?xi32>, %arg1: i64) -> (tensor<?xi32>, i64)
func.func @scale(%x: !torch.vtensor<[?],si32>, %n: !torch.int) -> (!torch.vtensor<[?],si32>, !torch.int) {
  %0 = torch.aten.mul.Scalar %x, %n : !torch.vtensor<[?],si32>, !torch.int -> !torch.vtensor<[?],si32>
  %1 = torch.aten.add.int %n, %n : !torch.int, !torch.int -> !torch.int
  return %0, %1 : !torch.vtensor<[?],si32>, !torch.int
}

// CHECK-LABEL: @mask
// CHECK: 0xFF800000
// FINITE-LABEL: @mask
// FINITE-NOT: 0xFF800000
// FINITE: -3.40282347E+38
// FINITE-NOT: 0xFF800000
func.func @mask(%x: !torch.vtensor<[2],f32>, %m: !torch.vtensor<[2],i1>) -> !torch.vtensor<[2],f32> {
  %low = torch.constant.float 0xFFF0000000000000
  %0 = torch.aten.masked_fill.Scalar %x, %m, %low : !torch.vtensor<[2],f32>, !torch.vtensor<[2],i1>, !torch.float -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

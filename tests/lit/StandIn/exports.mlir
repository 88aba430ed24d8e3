// RUN: torch-mlir-opt -pass-pipeline='torch-backend-to-tosa-backend-pipeline' %{cases}/where.mlir \
// RUN:   -mlir-print-ir-after-all -mlir-pretty-debuginfo -mlir-disable-threading 2>%t \
// RUN:   | FileCheck %s --check-prefix=WHERE --implicit-check-not=tosa.select --implicit-check-not=torch_c
// RUN: FileCheck %s --check-prefix=DUMPS < %t
// WHERE: %[[FILL:.*]] = tosa.reshape %arg2
// WHERE: tosa.select %arg0, %arg1, %[[FILL]]
// DUMPS: IR Dump After {{.*}}(convert-torch-to-tosa)
// DUMPS: torch_c.to_builtin_tensor
// DUMPS: tosa.select
// DUMPS: torch_c.from_builtin_tensor
// DUMPS: IR Dump After {{.*}}(torch-func-backend-type-conversion)
// DUMPS: IR Dump After {{.*}}(torch-finalizing-backend-type-conversion)
// DUMPS: IR Dump After {{.*}}(torch-verify-tosa-backend-contract)

// The signature takes the types that the target chose.
// RUN: taper-opt %s -p 'torch-backend-to-tosa-backend-pipeline{level=none require-full-tosa-conversion=True}' \
// RUN:   | mlir-opt | FileCheck %s --check-prefix=TOSA
// TOSA: level=none
// TOSA: @sum(%arg0: tensor<2xi32>{{.*}}, %arg1: tensor<f32>
// RUN: taper-opt %s -torch-backend-to-mhlo-backend-pipeline | FileCheck %s --check-prefix=HLO
// HLO: @sum(%arg0: tensor<2xi64>{{.*}}, %arg1: tensor<f32>
// HLO: stablehlo.add

// RUN: not taper-opt %s -p 'torch-backend-to-tosa-backend-pipeline{disabled-patterns=torch.aten.add.Scalar}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PATTERNS
// PATTERNS: unsupported enabled-patterns or disabled-patterns
// RUN: not taper-opt %s -convert-torch-to-arith -convert-torch-to-tosa 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: converted to linalg already

func.func @sum(%x: !torch.vtensor<[2],si64>, %unused: !torch.vtensor<[],f32>) -> !torch.vtensor<[2],si64> {
  %one = torch.constant.int 1
  %0 = torch.aten.add.Scalar %x, %one, %one : !torch.vtensor<[2],si64>, !torch.int, !torch.int -> !torch.vtensor<[2],si64>
  return %0 : !torch.vtensor<[2],si64>
}

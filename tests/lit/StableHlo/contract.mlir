// One message lists every breach, each with its line.
// RUN: not taper-opt %s --torch-verify-stablehlo-backend-contract 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=error:

// CHECK: error: the module breaks the StableHLO contract:

func.func @foreign(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "stablehlo.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: contract.mlir:[[@LINE+1]]:{{.*}} core.neg is not an op that the export may hold
  %1 = core.neg %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-NEXT: contract.mlir:[[@LINE+1]]:{{.*}} func.func has a type other than a ranked tensor
func.func private @signed(tensor<4xsi32>)

// CHECK-NEXT: contract.mlir:[[@LINE+1]]:{{.*}} func.func has a type other than a ranked tensor
func.func private @scalar() -> f32

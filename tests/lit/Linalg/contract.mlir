// One message lists every breach, each with its line.
// RUN: not taper-opt %s --torch-verify-linalg-on-tensors-backend-contract 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=error:

// CHECK: error: the module breaks the Linalg contract:

// Offsets, strides and remainders have no negative coefficient.
func.func @sound(%x: tensor<?xf32>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
      affine_map<(i) -> (2 * i + 1)>, affine_map<(i) -> (i mod 2)>, affine_map<(i) -> (i)>]}
      ins(%x, %x : tensor<?xf32>, tensor<?xf32>) outs(%out : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    linalg.yield %a : f32
  } -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

func.func @flip(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK-NEXT: contract.mlir:[[@LINE+1]]:{{.*}} linalg.generic has an indexing map with a negative coefficient
  %0 = linalg.generic {iterator_types = ["parallel"],
      indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>]}
      ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  // CHECK-NEXT: contract.mlir:[[@LINE+1]]:{{.*}} linalg.generic has an indexing map with a negative coefficient
  %1 = linalg.generic {iterator_types = ["parallel"],
      indexing_maps = [affine_map<(i) -> ((7 - 2 * i) floordiv 2)>, affine_map<(i) -> (i)>]}
      ins(%0 : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

func.func @other_ops(%x: tensor<4xf32>) {
  // CHECK-NEXT: core.exp is not an op that the export may hold
  %0 = core.exp %x : tensor<4xf32>
  // CHECK-NEXT: func.call is not an op that the export may hold
  %1 = call @flip(%x) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: arith.addf works on tensors outside a Linalg op
  %2 = arith.addf %x, %x : tensor<4xf32>
  return
}

// CHECK-NEXT: func.func has a type other than a signless scalar or a ranked tensor of them
func.func private @unsigned(tensor<4xui8>)
// CHECK-NEXT: func.func has a type other than
func.func private @unranked() -> tensor<*xf32>
// CHECK-NEXT: func.func has a type other than
func.func private @buffer(memref<4xf32>)

// `where` broadcasts all three operands, a 0-d one included.
// RUN: taper-opt %{cases}/where.mlir --convert-torch-to-core | FileCheck %s --check-prefix=CASE
// RUN: taper-opt %s --convert-torch-to-core | FileCheck %s

// CASE: func.func @torch.aten.where.self(%arg0: tensor<1x1x5x5xi1>, %arg1: tensor<1x12x5x5xf32>, %arg2: tensor<f32>)
// CASE-NEXT: %[[MASK:.*]] = core.broadcast %arg0 [0, 1, 2, 3] : tensor<1x1x5x5xi1> -> tensor<1x12x5x5xi1>
// CASE-NEXT: %[[FILL:.*]] = core.broadcast %arg2 [] : tensor<f32> -> tensor<1x12x5x5xf32>
// CASE-NEXT: %[[CHOSEN:.*]] = core.select %[[MASK]], %arg1, %[[FILL]]
// CASE-NEXT: return %[[CHOSEN]]

// CHECK-LABEL: @each_operand_gives_an_axis
// CHECK: core.cast %arg2 : tensor<4xsi64> -> tensor<4xf32>
// CHECK-COUNT-3: core.broadcast {{.*}} -> tensor<2x3x4x
// CHECK-NEXT: core.select
func.func @each_operand_gives_an_axis(%c: !torch.vtensor<[2,1,1],i1>, %x: !torch.vtensor<[3,1],f32>, %y: !torch.vtensor<[4],si64>) -> !torch.vtensor<[2,3,4],f32> {
  %0 = torch.aten.where.self %c, %x, %y : !torch.vtensor<[2,1,1],i1>, !torch.vtensor<[3,1],f32>, !torch.vtensor<[4],si64> -> !torch.vtensor<[2,3,4],f32>
  return %0 : !torch.vtensor<[2,3,4],f32>
}

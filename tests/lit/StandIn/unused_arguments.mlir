// An unused argument gets its target's type, even if its cast is cleaned away.
// RUN: taper-opt %s -p='convert-torch-to-stablehlo,canonicalize,torch-func-backend-type-conversion,torch-finalizing-backend-type-conversion' \
// RUN:   | FileCheck %s

// CHECK: @f(%{{.*}}: tensor<2xf32>, %{{.*}}: tensor<2xui8>, %{{.*}}: tensor<i64>)
func.func @f(%x: !torch.vtensor<[2],f32>, %y: !torch.vtensor<[2],ui8>, %n: !torch.int) -> !torch.vtensor<[2],f32> {
  %0 = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

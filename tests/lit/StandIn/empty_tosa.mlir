// RUN: taper-opt %s -torch-backend-to-tosa-backend-pipeline 2>&1 | FileCheck %s

// CHECK: warning: {{.*}} stands for argument 0, result 0
// CHECK: @f(%{{.*}}: tensor<1xi1> {taper.source_type = tensor<0x2xui8>, taper.unsigned})
func.func @f(%x: !torch.vtensor<[0,2],ui8>) -> !torch.vtensor<[0,2],f32> {
  %0 = torch.aten.tanh %x : !torch.vtensor<[0,2],ui8> -> !torch.vtensor<[0,2],f32>
  return %0 : !torch.vtensor<[0,2],f32>
}

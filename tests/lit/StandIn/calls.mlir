// RUN: not taper-opt %s --split-input-file --torch-backend-to-linalg-on-tensors-backend-pipeline 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// CHECK-LABEL: func.func @inlined
// CHECK: math.tanh
// CHECK: call @my.op
!T = !torch.vtensor<[2],f32>
func.func @inlined(%x: !T) -> !T {
  %0 = call @inner(%x) : (!T) -> !T
  %1 = torch.operator "my.op"(%0) : (!T) -> !T
  return %1 : !T
}
func.func private @inner(%x: !T) -> !T {
  %0 = torch.aten.tanh %x : !T -> !T
  return %0 : !T
}

// -----

// ERROR: my.op with the attribute `alpha`, which a call would lose
!T = !torch.vtensor<[2],f32>
func.func @attribute(%x: !T) -> !T {
  %0 = torch.operator "my.op"(%x) {alpha = 3 : si64} : (!T) -> !T
  return %0 : !T
}

// RUN: taper-opt %s --canonicalize | FileCheck %s

// CHECK: torch.constant.float 2.0
func.func @f() -> !torch.number {
  %four = torch.constant.int 4
  %0 = torch.aten.sqrt.Scalar %four : !torch.int -> !torch.number
  return %0 : !torch.number
}

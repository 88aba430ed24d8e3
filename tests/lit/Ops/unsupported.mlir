// One message lists all that is missing, also behind other missing operators.
// RUN: not taper-opt %s --convert-torch-to-core 2>&1 | FileCheck %s --implicit-check-not=error

// CHECK: error: unsupported operators:
// CHECK-NEXT: aten.relu_ with a write to a tensor that has views (1 use): model.py:20:1
// CHECK-NEXT: aten.tanh_ with a write from a run-time branch or loop to a tensor outside it (1 use): model.py:30:1
// CHECK-NEXT: aten.zeros_like with a layout other than strided (1 use): model.py:9:1 in head
// CHECK-NEXT: custom.op (2 uses): model.py:3:1 in blocks.0; model.py:3:1 in blocks.1
// CHECK-NEXT: other.op (1 use): model.py:12:1

!T = !torch.vtensor<[3],f32>
func.func @model(%x: !T, %flag: !torch.bool) -> !T {
  %none = torch.constant.none
  %sparse = torch.constant.int 1
  %0 = torch.operator "torch.custom.op"(%x) : (!T) -> !T loc("blocks.0"("model.py":3:1))
  %1 = torch.operator "torch.custom.op"(%0) : (!T) -> !T loc("blocks.1"("model.py":3:1))
  %2 = torch.aten.zeros_like %1, %none, %sparse, %none, %none, %none : !T, !torch.none, !torch.int, !torch.none, !torch.none, !torch.none -> !T loc("head"("model.py":9:1))
  %3 = torch.prim.If %flag -> (!T) {
    %4 = torch.operator "torch.other.op"(%2) : (!T) -> !T loc("model.py":12:1)
    torch.prim.If.yield %4 : !T
  } else {
    torch.prim.If.yield %2 : !T
  } loc("model.py":11:1)
  return %3 : !T
}

!M = !torch.tensor<[3],f32>
func.func @write_through_a_view(%x: !M) {
  %view = torch.aten.alias %x : !M -> !M
  %0 = torch.aten.relu_ %view : !M -> !M loc("model.py":20:1)
  return
}

func.func @write_from_a_branch(%x: !M, %flag: !torch.bool) {
  torch.prim.If %flag -> () {
    %0 = torch.aten.tanh_ %x : !M -> !M loc("model.py":30:1)
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  return
}

// A change is seen through every name of a list or a tensor.
// RUN: taper-opt %s --split-input-file --torch-function-to-torch-backend-pipeline | FileCheck %s

func.func private @push(%list: !torch.list<int>) {
  %five = torch.constant.int 5
  %0 = torch.aten.append.t %list, %five : !torch.list<int>, !torch.int -> !torch.list<int>
  return
}
// CHECK-LABEL: @changed_by_a_callee
// CHECK:         return %int1
func.func @changed_by_a_callee() -> !torch.int {
  %list = torch.prim.ListConstruct : () -> !torch.list<int>
  call @push(%list) : (!torch.list<int>) -> ()
  %0 = torch.aten.len.t %list : !torch.list<int> -> !torch.int
  return %0 : !torch.int
}

// -----

// CHECK-LABEL: @written_through_dropout
// CHECK:         torch.aten.tanh
func.func @written_through_dropout(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %half = torch.constant.float 0.5
  %false = torch.constant.bool false
  %0 = torch.copy.to_tensor %x : !torch.tensor<[2],f32>
  %1 = torch.aten.dropout %0, %half, %false : !torch.tensor<[2],f32>, !torch.float, !torch.bool -> !torch.tensor<[2],f32>
  %2 = torch.aten.tanh_ %1 : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  %3 = torch.copy.to_vtensor %0 : !torch.vtensor<[2],f32>
  return %3 : !torch.vtensor<[2],f32>
}

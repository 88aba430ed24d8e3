// RUN: taper-opt %s --split-input-file --verify-diagnostics=only-expected \
// RUN:   -p 'builtin.module(func.func(torch-match-quantized-custom-ops), torch-function-to-torch-backend-pipeline{backend-legal-ops=aten.silu,aten.flatten.using_ints extra-library= decompose-complex-ops=True})' \
// RUN:   | FileCheck %s

// The copy keeps what the tensor held before the write.
// CHECK-LABEL: @mutation(%arg0: !torch.vtensor<[2,?],f32>) -> (!torch.vtensor<[2,?],f32>, !torch.vtensor<[2,?],f32>)
// CHECK: %[[BEFORE:.*]] = torch.aten.tanh %arg0
// CHECK: %[[AFTER:.*]] = torch.aten.sin %[[BEFORE]]
// CHECK: return %[[BEFORE]], %[[AFTER]]
func.func @mutation(%x: !torch.tensor {torch.type_bound = !torch.vtensor<[2,?],f32>}) -> !torch.tuple<vtensor, tensor> {
  %0 = torch.aten.tanh %x : !torch.tensor -> !torch.tensor
  %copy = torch.copy.to_vtensor %0 : !torch.vtensor
  %1 = torch.aten.sin_ %0 : !torch.tensor -> !torch.tensor
  %2 = torch.prim.TupleConstruct %copy, %0 : !torch.vtensor, !torch.tensor -> !torch.tuple<vtensor, tensor>
  return %2 : !torch.tuple<vtensor, tensor>
}

// -----

// CHECK-LABEL: @legal({{.*}}) -> !torch.vtensor<[3,2],f32>
// CHECK: torch.aten.silu
// CHECK-NOT: call
// CHECK-NOT: torch.aten.hardswish
func.func @legal(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %0 = torch.aten.silu %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor
  %1 = call @helper(%0) : (!torch.vtensor) -> !torch.vtensor
  return %1 : !torch.vtensor
}
func.func private @helper(%x: !torch.vtensor) -> !torch.vtensor {
  %none = torch.constant.none
  %back = torch.constant.int -1
  %sizes = torch.aten.size %x : !torch.vtensor -> !torch.list<int>
  %reversed = torch.aten.slice.t %sizes, %none, %none, %back : !torch.list<int>, !torch.none, !torch.none, !torch.int -> !torch.list<int>
  %0 = torch.aten.view %x, %reversed : !torch.vtensor, !torch.list<int> -> !torch.vtensor
  %1 = torch.operator "torch.aten.hardswish"(%0) : (!torch.vtensor) -> !torch.vtensor
  return %1 : !torch.vtensor
}

// -----

// expected-error @+1 {{in the torch contract a tensor has a known rank and dtype}}
func.func @unknown(%x: !torch.vtensor) -> !torch.vtensor {
  return %x : !torch.vtensor
}

// -----

func.func @viewed(%v: !torch.vtensor<[2,2],f32>) -> !torch.tensor<[2,2],f32> {
  %x = torch.copy.to_tensor %v : !torch.tensor<[2,2],f32>
  %view = torch.aten.t %x : !torch.tensor<[2,2],f32> -> !torch.tensor<[2,2],f32>
  // expected-error @+1 {{unsupported write by torch.aten.sin_ to a tensor that a view or a list shares}}
  %0 = torch.aten.sin_ %x : !torch.tensor<[2,2],f32> -> !torch.tensor<[2,2],f32>
  return %view : !torch.tensor<[2,2],f32>
}

// -----

func.func @argument(%x: !torch.tensor<[2],f32>) {
  // expected-error @+1 {{unsupported write by torch.aten.sin_ to an argument}}
  %0 = torch.aten.sin_ %x : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  return
}

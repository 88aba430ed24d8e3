// RUN: taper-opt %s | taper-opt | FileCheck %s
// RUN: taper-opt %s --mlir-print-op-generic | taper-opt | FileCheck %s
// RUN: taper-opt %s --emit-bytecode | taper-opt | FileCheck %s

// CHECK: @tensors(!torch.vtensor<[2,?],f32>, !torch.tensor<[],si64>, !torch.vtensor<*,i1>, !torch.vtensor<[0],unk>, !torch.vtensor, !torch.tensor, !torch.vtensor<[1],complex<f32>>, !torch.vtensor<[1],!torch.qint8>)
func.func private @tensors(!torch.vtensor<[2, ?], f32>, !torch.tensor<[],si64>, !torch.vtensor<*,i1>, !torch.vtensor<[0],unk>, !torch.vtensor<*,unk>, !torch.tensor, !torch.vtensor<[1],complex<f32>>, !torch.vtensor<[1],!torch.qint8>)

// CHECK: @others(!torch.list<optional<vtensor>>, !torch.tuple<int, none>, !torch.tuple<>, !torch.union<float, bool>, !torch.dict<str, tensor<[1],f16>>, !torch.nn.Module<"Net">, !torch.Device, !torch.Generator, !torch.number, !torch.any)
func.func private @others(!torch.list<optional<vtensor>>, !torch.tuple<int,none>, !torch.tuple<>, !torch.union<float, bool>, !torch.dict<str, tensor<[1],f16>>, !torch.nn.Module<"Net">, !torch.Device, !torch.Generator, !torch.number, !torch.any)

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK: %int-3 = torch.constant.int -3
  %0 = torch.constant.int -3
  // CHECK: %float2.500000e00 = torch.constant.float 2.500000e+00
  %1 = torch.constant.float 2.5
  // CHECK: %float-Inf = torch.constant.float 0xFFF0000000000000
  %2 = torch.constant.float 0xFFF0000000000000
  // CHECK: %true = torch.constant.bool true
  %3 = torch.constant.bool true
  // CHECK: %none = torch.constant.none
  %4 = torch.constant.none
  // CHECK: %str = torch.constant.str "floor"
  %5 = torch.constant.str "floor"
  // CHECK: %cpu = torch.constant.device "cpu"
  %6 = torch.constant.device "cpu"
  // CHECK: torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %7 = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  // CHECK: torch.vtensor.literal(dense<7> : tensor<i64>) : !torch.vtensor<[],si64>
  %8 = torch.vtensor.literal(dense<7> : tensor<i64>) : !torch.vtensor<[],si64>
  return
}

// CHECK-LABEL: @operators
func.func @operators(%x: !torch.vtensor<[2],f32>, %n: !torch.int, %s: !torch.str) {
  // CHECK: torch.aten.sub.Tensor %arg0, %arg0, %arg1 : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>, !torch.int -> !torch.vtensor<[2],f32>
  %0 = torch.aten.sub.Tensor %x, %x, %n : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>, !torch.int -> !torch.vtensor<[2],f32>
  // CHECK: torch.aten._assert_scalar %arg1, %arg2 : !torch.int, !torch.str{{$}}
  torch.aten._assert_scalar %n, %s : !torch.int, !torch.str
  // CHECK: torch.aten.is_grad_enabled : !torch.bool
  %1 = torch.aten.is_grad_enabled : !torch.bool
  // CHECK: :2 = torch.aten.frexp.Tensor %arg0 : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>, !torch.none
  %2:2 = torch.aten.frexp.Tensor %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>, !torch.none
  // CHECK: torch.operator "onnx.Softmax"(%arg0) {torch.onnx.axis = 0 : si64} : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  %3 = torch.operator "onnx.Softmax"(%x) {torch.onnx.axis = 0 : si64} : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return
}

// CHECK-LABEL: @containers
func.func @containers(%n: !torch.int) {
  // CHECK: torch.prim.ListConstruct %arg0, %arg0 : (!torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.prim.ListConstruct %n, %n : (!torch.int, !torch.int) -> !torch.list<int>
  // CHECK: torch.prim.ListUnpack %0 : !torch.list<int> -> !torch.int, !torch.int
  %1:2 = torch.prim.ListUnpack %0 : !torch.list<int> -> !torch.int, !torch.int
  // CHECK: torch.prim.TupleConstruct %arg0 : !torch.int -> !torch.tuple<int>
  %2 = torch.prim.TupleConstruct %n : !torch.int -> !torch.tuple<int>
  // CHECK: torch.prim.TupleConstruct : !torch.tuple<>
  %3 = torch.prim.TupleConstruct : !torch.tuple<>
  // CHECK: torch.derefine %arg0 : !torch.int to !torch.optional<int>
  %4 = torch.derefine %n : !torch.int to !torch.optional<int>
  return
}

// CHECK-LABEL: @control
func.func @control(%n: !torch.int, %c: !torch.bool) {
  // CHECK: torch.prim.If %arg1 -> (!torch.int) {
  // CHECK-NEXT: torch.prim.If.yield %arg0 : !torch.int
  %0 = torch.prim.If %c -> (!torch.int) {
    torch.prim.If.yield %n : !torch.int
  } else {
    torch.prim.If.yield %n : !torch.int
  }
  // CHECK: torch.prim.Loop %arg0, %arg1, init(%0) {
  // CHECK: torch.prim.Loop.condition %arg1, iter(%arg3 : !torch.int)
  %1 = torch.prim.Loop %n, %c, init(%0) {
  ^bb0(%i: !torch.int, %carried: !torch.int):
    torch.prim.Loop.condition %c, iter(%carried : !torch.int)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  // CHECK: torch.runtime.assert %arg1, "bad size"
  torch.runtime.assert %c, "bad size"
  return
}

// CHECK-LABEL: @shapes_and_copies
func.func @shapes_and_copies(%d: !torch.vtensor<[?],f32>) {
  // CHECK: torch.symbolic_int "s4" {min_val = 2, max_val = 64} : !torch.int
  %0 = torch.symbolic_int "s4" {min_val = 2, max_val = 64} : !torch.int
  // CHECK: torch.bind_symbolic_shape %arg0, [%0], affine_map<()[s0] -> (s0 * 3)> : !torch.vtensor<[?],f32>
  torch.bind_symbolic_shape %d, [%0], affine_map<()[s0] -> (s0 * 3)> : !torch.vtensor<[?],f32>
  // CHECK: torch.copy.to_tensor %arg0 : !torch.tensor<[?],f32>
  %1 = torch.copy.to_tensor %d : !torch.tensor<[?],f32>
  // CHECK: torch.overwrite.tensor.contents %arg0 overwrites %1 : !torch.vtensor<[?],f32>, !torch.tensor<[?],f32>
  torch.overwrite.tensor.contents %d overwrites %1 : !torch.vtensor<[?],f32>, !torch.tensor<[?],f32>
  // CHECK: torch.copy.to_vtensor %1 : !torch.vtensor<[?],f32>
  %2 = torch.copy.to_vtensor %1 : !torch.vtensor<[?],f32>
  // CHECK: torch.tensor_static_info_cast %2 : !torch.vtensor<[?],f32> to !torch.vtensor<[6],f32>
  %3 = torch.tensor_static_info_cast %2 : !torch.vtensor<[?],f32> to !torch.vtensor<[6],f32>
  return
}

// CHECK: w: "0x040000000000803F00000040"
{-# dialect_resources: {builtin: {w: "0x040000000000803F00000040"}} #-}

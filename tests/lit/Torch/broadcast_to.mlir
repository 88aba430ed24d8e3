// RUN: taper-opt %{cases}/broadcast_to.mlir --canonicalize | FileCheck %s --check-prefix=CASE
// RUN: taper-opt %s --canonicalize | FileCheck %s

// CASE: %[[TARGET:.*]] = torch.prim.ListConstruct %int2, %int-1, %int4
// CASE: %[[SHAPE:.*]] = torch.prim.ListConstruct %int1, %int3, %int1
// CASE: %[[X:.*]] = torch.aten.reshape %arg0, %[[SHAPE]] : {{.*}} -> !torch.vtensor<[1,3,1],f32>
// CASE: torch.aten.broadcast_to %[[X]], %[[TARGET]] : !torch.vtensor<[1,3,1],f32>, !torch.list<int> -> !torch.vtensor<[2,3,4],f32>

// CHECK-LABEL: @dynamic
// CHECK: %[[VALID:.*]] = torch.aten.ge.int %arg1, %int0
// CHECK: torch.runtime.assert %[[VALID]]
// CHECK: %[[N:.*]] = torch.aten.size.int %arg0, %int0
// CHECK: %[[SHAPE:.*]] = torch.prim.ListConstruct %int1, %int1, %[[N]]
// CHECK: %[[X:.*]] = torch.aten.reshape %arg0, %[[SHAPE]] : {{.*}} -> !torch.vtensor<[1,1,?],f32>
// CHECK: torch.aten.broadcast_to %[[X]]
func.func @dynamic(%x: !torch.vtensor<[?],f32>, %n: !torch.int) -> !torch.vtensor<[?,2,?],f32> {
  %int2 = torch.constant.int 2
  %int-1 = torch.constant.int -1
  %size = torch.prim.ListConstruct %n, %int2, %int-1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.broadcast_to %x, %size : !torch.vtensor<[?],f32>, !torch.list<int> -> !torch.vtensor<[?,2,?],f32>
  return %0 : !torch.vtensor<[?,2,?],f32>
}

// CHECK-LABEL: @only_adds_axes
// CHECK: %[[X:.*]] = torch.aten.reshape %arg0
// CHECK-NEXT: return %[[X]]
func.func @only_adds_axes(%x: !torch.vtensor<[],f32>) -> !torch.vtensor<[1],f32> {
  %int1 = torch.constant.int 1
  %size = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %0 = torch.aten.broadcast_to %x, %size : !torch.vtensor<[],f32>, !torch.list<int> -> !torch.vtensor<[1],f32>
  return %0 : !torch.vtensor<[1],f32>
}

// PyTorch rejects a -1 on a new axis, so the split must not make it valid.
// CHECK-LABEL: @keeps_an_error
// CHECK-NOT: reshape
// CHECK: torch.aten.broadcast_to %arg0
func.func @keeps_an_error(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[1,3],f32> {
  %int-1 = torch.constant.int -1
  %size = torch.prim.ListConstruct %int-1, %int-1 : (!torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.broadcast_to %x, %size : !torch.vtensor<[3],f32>, !torch.list<int> -> !torch.vtensor<[1,3],f32>
  return %0 : !torch.vtensor<[1,3],f32>
}

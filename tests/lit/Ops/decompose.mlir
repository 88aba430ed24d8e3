// RUN: taper-opt %s --torch-decompose-complex-ops | FileCheck %s

!T = !torch.vtensor<[?,4],f32>
!H = !torch.vtensor<[4],f16>
!W = !torch.vtensor<[4,4],f32>

// CHECK-LABEL: @primitives_and_core_stay_whole
// CHECK-NEXT: torch.aten.mul.Tensor %arg0, %arg0
// CHECK-NEXT: torch.aten.mm
// CHECK-NEXT: return
func.func @primitives_and_core_stay_whole(%x: !T, %w: !W) -> !T {
  %0 = torch.aten.mul.Tensor %x, %x : !T, !T -> !T
  %1 = torch.aten.mm %0, %w : !T, !W -> !T
  return %1 : !T
}

// CHECK-LABEL: @half_precision_is_widened
// CHECK: %[[WIDE:.*]] = torch.aten.to.dtype %arg0, {{.*}} -> !torch.vtensor<[4],f32>
// CHECK: torch.aten.exp
// CHECK: %[[RESULT:.*]] = torch.aten.div.Tensor %[[WIDE]]
// CHECK: torch.aten.to.dtype %[[RESULT]], {{.*}} -> !torch.vtensor<[4],f16>
func.func @half_precision_is_widened(%x: !H) -> !H {
  %0 = torch.aten.silu %x : !H -> !H
  return %0 : !H
}

// CHECK-LABEL: @run_time_sizes_are_read
// CHECK: %[[ROWS:.*]] = torch.aten.size.int %arg0
// CHECK: %[[SHAPE:.*]] = torch.prim.ListConstruct %[[ROWS]]
// CHECK: torch.aten.broadcast_to %{{.*}}, %[[SHAPE]]
func.func @run_time_sizes_are_read(%x: !T) -> !T {
  %0 = torch.aten.zero %x : !T -> !T
  return %0 : !T
}

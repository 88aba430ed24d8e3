// The `_foreach_` rule gives one `lerp` a triple, and its definition arithmetic.
// RUN: taper-opt %{cases}/foreach_lerp.mlir --torch-decompose-complex-ops=legal-ops=aten.lerp.Tensor \
// RUN:   | FileCheck %s --check-prefix=LERP
// RUN: taper-opt %{cases}/foreach_lerp.mlir --torch-decompose-complex-ops \
// RUN:   | FileCheck %s --implicit-check-not=aten.lerp --implicit-check-not=aten._foreach --implicit-check-not=core.
// RUN: taper-opt %s --torch-decompose-complex-ops --verify-diagnostics
// RUN: taper-opt %s --convert-torch-to-core --verify-diagnostics

// LERP: %[[A:.*]] = torch.aten.lerp.Tensor %arg0, %arg2, %arg4 {{.*}} -> !torch.vtensor<[3],f32>
// LERP-NEXT: %[[B:.*]] = torch.aten.lerp.Tensor %arg1, %arg3, %arg5 {{.*}} -> !torch.vtensor<[2,2],f32>
// LERP-NEXT: %[[LIST:.*]] = torch.prim.ListConstruct %[[A]], %[[B]]
// LERP-NEXT: torch.prim.ListUnpack %[[LIST]]

// CHECK: %[[BASE:.*]] = torch.aten.where.self %{{.*}}, %arg0, %arg2
// CHECK: %[[WEIGHT:.*]] = torch.aten.where.self %{{.*}}, %arg4,
// CHECK: %[[SPAN:.*]] = torch.aten.sub.Tensor %arg2, %arg0
// CHECK: %[[STEP:.*]] = torch.aten.mul.Tensor %[[WEIGHT]], %[[SPAN]]
// CHECK: %[[A:.*]] = torch.aten.add.Tensor %[[BASE]], %[[STEP]]
// CHECK: torch.aten.sub.Tensor %arg3, %arg1
// CHECK: torch.aten.mul.Tensor
// CHECK: %[[B:.*]] = torch.aten.add.Tensor
// CHECK: torch.prim.ListConstruct %[[A]], %[[B]]

!T = !torch.vtensor<[3],f32>
!L = !torch.list<vtensor>
func.func @unequal_lengths(%x: !T) -> !L {
  %one = torch.prim.ListConstruct %x : (!T) -> !L
  %two = torch.prim.ListConstruct %x, %x : (!T, !T) -> !L
  // expected-error @+1 {{aten._foreach_lerp.List: the lists must have one length, but `self` has 2 members and `weights` has 1}}
  %0 = torch.aten._foreach_lerp.List %two, %two, %one : !L, !L, !L -> !L
  return %0 : !L
}

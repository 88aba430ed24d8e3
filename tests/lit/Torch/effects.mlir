// RUN: taper-opt %s --cse | FileCheck %s

!value = !torch.vtensor<[2],f32>
!mutable = !torch.tensor<[2],f32>

// CHECK-LABEL: @pure
// CHECK-NEXT: %[[SIN:.*]] = torch.aten.sin
// CHECK-NEXT: %[[COS:.*]] = torch.aten.cos
// CHECK-NEXT: return %[[SIN]], %[[SIN]], %[[COS]]
func.func @pure(%x: !value) -> (!value, !value, !value) {
  %0 = torch.aten.sin %x : !value -> !value
  %1 = torch.aten.sin %x : !value -> !value
  %2 = torch.aten.cos %x : !value -> !value
  %dead = torch.aten.tan_ %x : !value -> !value
  return %0, %1, %2 : !value, !value, !value
}

// CHECK-LABEL: @random_and_checks
// CHECK-COUNT-2: torch.aten.bernoulli
// CHECK: torch.aten._assert_async
func.func @random_and_checks(%x: !value, %none: !torch.none) {
  %0 = torch.aten.bernoulli %x, %none : !value, !torch.none -> !value
  %1 = torch.aten.bernoulli %x, %none : !value, !torch.none -> !value
  torch.aten._assert_async %x : !value
  return
}

// CHECK-LABEL: @writes
// CHECK-NEXT: torch.aten.Float.Tensor
// CHECK-NEXT: torch.aten.sin_
// CHECK-NEXT: torch.aten.Float.Tensor
// CHECK-NEXT: torch.aten.batch_norm_update_stats
func.func @writes(%x: !mutable, %view: !mutable, %momentum: !torch.float) -> (!torch.float, !torch.float) {
  %0 = torch.aten.Float.Tensor %x : !mutable -> !torch.float
  %1 = torch.aten.sin_ %view : !mutable -> !mutable
  %2 = torch.aten.Float.Tensor %x : !mutable -> !torch.float
  %3:2 = torch.aten.batch_norm_update_stats %x, %view, %view, %momentum : !mutable, !mutable, !mutable, !torch.float -> !mutable, !mutable
  return %0, %2 : !torch.float, !torch.float
}

// Every overload of `xlogy` and `trunc` comes from one definition each.
// RUN: taper-opt %{cases}/xlogy_trunc.mlir --convert-torch-to-core | FileCheck %s --check-prefix=CASE
// RUN: taper-opt %s --convert-torch-to-core | FileCheck %s --implicit-check-not=torch.

// CASE: core.ne %arg1, %arg1
// CASE: %[[LOG:.*]] = core.log %arg1
// CASE: %[[PRODUCT:.*]] = core.mul %arg0, %[[LOG]]
// CASE: %[[XLOGY:.*]] = core.select %{{.*}}, %{{.*}}, %[[PRODUCT]]
// CASE: %[[TRUNC:.*]] = core.trunc %arg0
// CASE: return %[[XLOGY]], %[[TRUNC]]

!T = !torch.vtensor<[3],f32>
!D = !torch.vtensor<[3],f64>
!F = !torch.float

// CHECK-LABEL: @xlogy
// CHECK-COUNT-8: core.log
// CHECK: core.cast {{.*}} -> tensor<3xf64>
func.func @xlogy(%x: !T, %y: !T, %s: !F, %out: !D) -> (!T, !T, !T, !T, !T, !T, !T, !D) {
  %0 = torch.aten.xlogy.Tensor %x, %y : !T, !T -> !T
  %1 = torch.aten.xlogy.Scalar_Self %s, %y : !F, !T -> !T
  %2 = torch.aten.xlogy.Scalar_Other %x, %s : !T, !F -> !T
  %3 = torch.aten.xlogy_.Tensor %x, %y : !T, !T -> !T
  %4 = torch.aten.xlogy_.Scalar_Other %x, %s : !T, !F -> !T
  %5 = torch.aten.xlogy.OutTensor %x, %y, %x : !T, !T, !T -> !T
  %6 = torch.aten.xlogy.OutScalar_Self %s, %y, %x : !F, !T, !T -> !T
  %7 = torch.aten.xlogy.OutScalar_Other %x, %s, %out : !T, !F, !D -> !D
  return %0, %1, %2, %3, %4, %5, %6, %7 : !T, !T, !T, !T, !T, !T, !T, !D
}

// CHECK-LABEL: @trunc
// CHECK-COUNT-3: core.trunc %arg0
func.func @trunc(%x: !T, %out: !T) -> (!T, !T, !T) {
  %0 = torch.aten.trunc %x : !T -> !T
  %1 = torch.aten.trunc_ %x : !T -> !T
  %2 = torch.aten.trunc.out %x, %out : !T, !T -> !T
  return %0, %1, %2 : !T, !T, !T
}

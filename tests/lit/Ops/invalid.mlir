// RUN: taper-opt %s --convert-torch-to-core --split-input-file --verify-diagnostics

!T = !torch.vtensor<[1,4],f32>
func.func @reflects_too_much(%x: !T) -> !torch.vtensor<[1,12],f32> {
  %int4 = torch.constant.int 4
  %padding = torch.prim.ListConstruct %int4, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @+1 {{aten.reflection_pad1d: cannot reflect 4 elements along axis 1 of size 4; padding must be smaller than the axis}}
  %0 = torch.aten.reflection_pad1d %x, %padding : !T, !torch.list<int> -> !torch.vtensor<[1,12],f32>
  return %0 : !torch.vtensor<[1,12],f32>
}

// -----

func.func @wrong_result_dtype(%x: !torch.vtensor<[3],si32>) -> !torch.vtensor<[3],si32> {
  // expected-error @+1 {{aten.exp: the result is float32 of shape [3], but is declared as !torch.vtensor<[3],si32>}}
  %0 = torch.aten.exp %x : !torch.vtensor<[3],si32> -> !torch.vtensor<[3],si32>
  return %0 : !torch.vtensor<[3],si32>
}

// -----

func.func @wrong_result_shape(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  // expected-error @+1 {{aten.t: the result is float32 of shape [3, 2], but is declared as !torch.vtensor<[2,3],f32>}}
  %0 = torch.aten.t %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
  return %0 : !torch.vtensor<[2,3],f32>
}

// -----

!A = !torch.vtensor<[2,3],f32>
!B = !torch.vtensor<[4],f32>
func.func @no_broadcast(%a: !A, %b: !B) -> !A {
  // expected-error @+1 {{aten.mul.Tensor: the shapes [2, 3] and [4] do not broadcast}}
  %0 = torch.aten.mul.Tensor %a, %b : !A, !B -> !A
  return %0 : !A
}

// -----

!A = !torch.vtensor<[2,3],f32>
func.func @inner_sizes(%a: !A) -> !A {
  // expected-error @+1 {{aten.mm: cannot multiply [2, 3] by [2, 3]; the inner sizes must be equal}}
  %0 = torch.aten.mm %a, %a : !A, !A -> !A
  return %0 : !A
}

// -----

!A = !torch.vtensor<[2,3],f32>
func.func @no_such_dim(%a: !A) -> !A {
  %int2 = torch.constant.int 2
  // expected-error @+1 {{aten.transpose.int: dim 2 is out of range for the shape [2, 3]; it must be from -2 to 1}}
  %0 = torch.aten.transpose.int %a, %int2, %int2 : !A, !torch.int, !torch.int -> !A
  return %0 : !A
}

// -----

!I = !torch.vtensor<[3],si64>
!F = !torch.vtensor<[3],f32>
func.func @in_place_loses_the_fraction(%i: !I, %f: !F) -> !I {
  // expected-error @+1 {{aten.mul_.Tensor: a result of float32 cannot be stored in a tensor of int64}}
  %0 = torch.aten.mul_.Tensor %i, %f : !I, !F -> !I
  return %0 : !I
}

// -----

!S = !torch.vtensor<[1],f32>
!F = !torch.vtensor<[3],f32>
func.func @in_place_grows(%s: !S, %f: !F) -> !S {
  // expected-error @+1 {{aten.mul_.Tensor: a result of shape [3] cannot be stored in place in [1]}}
  %0 = torch.aten.mul_.Tensor %s, %f : !S, !F -> !S
  return %0 : !S
}

// -----

// expected-error @+1 {{unsupported: values of type !torch.vtensor}}
func.func @unknown_rank(%x: !torch.vtensor) -> !torch.vtensor {
  return %x : !torch.vtensor
}

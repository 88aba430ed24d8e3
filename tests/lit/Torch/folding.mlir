// RUN: taper-opt %s --canonicalize | FileCheck %s

// Python rounds a quotient down and gives a remainder the divisor's sign.
// CHECK-LABEL: @python_integers
// CHECK: return %int-4, %int1, %int-14, %true
func.func @python_integers() -> (!torch.int, !torch.int, !torch.int, !torch.bool) {
  %a = torch.constant.int -7
  %b = torch.constant.int 2
  %0 = torch.aten.floordiv.int %a, %b : !torch.int, !torch.int -> !torch.int
  %1 = torch.aten.remainder.int %a, %b : !torch.int, !torch.int -> !torch.int
  %2 = torch.aten.mul.int %a, %b : !torch.int, !torch.int -> !torch.int
  %3 = torch.aten.lt.int %a, %b : !torch.int, !torch.int -> !torch.bool
  return %0, %1, %2, %3 : !torch.int, !torch.int, !torch.int, !torch.bool
}

// CHECK-LABEL: @errors_stay
// CHECK: torch.aten.floordiv.int
// CHECK: torch.aten.add.int
// CHECK: torch.aten.size.int
func.func @errors_stay(%x: !torch.vtensor<[2],f32>) -> (!torch.int, !torch.int, !torch.int) {
  %zero = torch.constant.int 0
  %most = torch.constant.int 9223372036854775807
  %0 = torch.aten.floordiv.int %most, %zero : !torch.int, !torch.int -> !torch.int
  %1 = torch.aten.add.int %most, %most : !torch.int, !torch.int -> !torch.int
  %2 = torch.aten.size.int %x, %most : !torch.vtensor<[2],f32>, !torch.int -> !torch.int
  return %0, %1, %2 : !torch.int, !torch.int, !torch.int
}

// CHECK-LABEL: @sizes
// CHECK: %[[N:.*]] = torch.aten.size.int %arg0, %int0
// CHECK: return %int5, %[[N]], %int2
func.func @sizes(%x: !torch.vtensor<[?,5],f32>) -> (!torch.int, !torch.int, !torch.int) {
  %first = torch.constant.int 0
  %last = torch.constant.int -1
  %0 = torch.aten.size.int %x, %last : !torch.vtensor<[?,5],f32>, !torch.int -> !torch.int
  %1 = torch.aten.size.int %x, %first : !torch.vtensor<[?,5],f32>, !torch.int -> !torch.int
  %2 = torch.aten.dim %x : !torch.vtensor<[?,5],f32> -> !torch.int
  return %0, %1, %2 : !torch.int, !torch.int, !torch.int
}

// CHECK-LABEL: @lists_and_branches
// CHECK-NEXT: return %arg1, %arg0
func.func @lists_and_branches(%a: !torch.int, %b: !torch.int) -> (!torch.int, !torch.int) {
  %last = torch.constant.int -1
  %false = torch.constant.bool false
  %list = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.__getitem__.t %list, %last : !torch.list<int>, !torch.int -> !torch.int
  %1:2 = torch.prim.ListUnpack %list : !torch.list<int> -> !torch.int, !torch.int
  %2 = torch.prim.If %false -> (!torch.int) {
    torch.prim.If.yield %1#1 : !torch.int
  } else {
    torch.prim.If.yield %1#0 : !torch.int
  }
  return %0, %2 : !torch.int, !torch.int
}

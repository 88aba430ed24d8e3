// RUN: taper-opt %s --canonicalize | FileCheck %s
// RUN: taper-opt %s --convert-torch-to-linalg | mlir-opt | FileCheck %s --check-prefix=LINALG

!int = !torch.int
!ints = !torch.list<int>
!v = !torch.vtensor<[?,3],f32>

// An op reads the list as it was at that point.
// CHECK-LABEL: @changed_list
// CHECK: return %int0, %int2, %arg0, %int7
func.func @changed_list(%n: !int) -> (!int, !int, !int, !int) {
  %zero = torch.constant.int 0
  %seven = torch.constant.int 7
  %last = torch.constant.int -1
  %l = torch.prim.ListConstruct : () -> !ints
  %before = torch.aten.len.t %l : !ints -> !int
  %0 = torch.aten.append.t %l, %zero : !ints, !int -> !ints
  torch.aten.insert.t %0, %zero, %n : !ints, !int, !int
  %1 = torch.aten._set_item.t %l, %last, %seven : !ints, !int, !int -> !ints
  %after = torch.aten.len.t %l : !ints -> !int
  %2:2 = torch.prim.ListUnpack %l : !ints -> !int, !int
  return %before, %after, %2#0, %2#1 : !int, !int, !int, !int
}

// CHECK-LABEL: @loop
// CHECK-NOT: torch.prim.Loop
// CHECK-COUNT-3: torch.aten.tanh
// CHECK-NEXT: return
func.func @loop(%x: !v) -> !v {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %six = torch.constant.int 6
  %true = torch.constant.bool true
  %count = torch.aten.__range_length %one, %six, %two : !int, !int, !int -> !int
  %0 = torch.prim.Loop %count, %true, init(%x) {
  ^bb0(%i: !int, %y: !v):
    %1 = torch.aten.tanh %y : !v -> !v
    torch.prim.Loop.condition %true, iter(%1 : !v)
  } : (!int, !torch.bool, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @raise
// CHECK: torch.runtime.assert {{.*}}, "bad shape"
// LINALG-LABEL: @raise
// LINALG: cf.assert {{.*}}bad shape
func.func @raise(%x: !v, %n: !int) -> !int {
  %three = torch.constant.int 3
  %none = torch.constant.none
  %message = torch.constant.str "bad shape"
  %sizes = torch.aten.size %x : !v -> !ints
  %wanted = torch.prim.ListConstruct %n, %three : (!int, !int) -> !ints
  %differ = torch.aten.ne.int_list %sizes, %wanted : !ints, !ints -> !torch.bool
  torch.prim.If %differ -> () {
    torch.prim.RaiseException %message, %none : !torch.str, !torch.none
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  %0 = torch.prim.max.self_int %sizes : !ints -> !int
  return %0 : !int
}

// CHECK-LABEL: @queries
// CHECK: return %int6, %true, %int-2, %float2.500000e00, %int3
func.func @queries(%x: !v) -> (!int, !torch.bool, !int, !torch.float, !int) {
  %none = torch.constant.none
  %real = torch.constant.float -2.5
  %key = torch.constant.str "a"
  %three = torch.constant.int 3
  %0 = torch.prim.dtype %x : !v -> !int
  %maybe = torch.derefine %x : !v to !torch.optional<vtensor>
  %1 = torch.aten.__isnot__ %maybe, %none : !torch.optional<vtensor>, !torch.none -> !torch.bool
  %held = torch.prim.NumToTensor.Scalar %real : !torch.float -> !torch.vtensor<[],f64>
  %2 = torch.aten.Int.Tensor %held : !torch.vtensor<[],f64> -> !int
  %3 = torch.aten.neg.float %real : !torch.float -> !torch.float
  %dict = torch.prim.DictConstruct keys(%key : !torch.str) values(%three : !int) -> !torch.dict<str, int>
  %4 = torch.aten.__getitem__.Dict_str %dict, %key : !torch.dict<str, int>, !torch.str -> !int
  return %0, %1, %2, %3, %4 : !int, !torch.bool, !int, !torch.float, !int
}

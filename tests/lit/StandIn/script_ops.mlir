// The ops of TorchScript programs that have a syntax of their own.
// RUN: taper-opt %s | taper-opt --mlir-print-op-generic | taper-opt | FileCheck %s

func.func @forms(%t: !torch.tensor, %s: !torch.str, %l: !torch.list<int>, %n: !torch.int, %f: !torch.float, %b: !torch.bool) {
  // CHECK: torch.prim.DictConstruct keys(%arg1 : !torch.str) values(%arg0 : !torch.tensor) -> !torch.dict<str, tensor>
  %0 = torch.prim.DictConstruct keys(%s : !torch.str) values(%t : !torch.tensor) -> !torch.dict<str, tensor>
  // CHECK: torch.prim.Print(%arg1, %arg3) : !torch.str, !torch.int
  torch.prim.Print(%s, %n) : !torch.str, !torch.int
  // CHECK: torch.aten.format(%arg1, %arg3) : !torch.str, !torch.int -> !torch.str
  %1 = torch.aten.format(%s, %n) : !torch.str, !torch.int -> !torch.str
  // CHECK: torch.prim.tolist(%arg0, %arg3, %arg3) : !torch.tensor, !torch.int, !torch.int -> !torch.list<int>
  %2 = torch.prim.tolist(%t, %n, %n) : !torch.tensor, !torch.int, !torch.int -> !torch.list<int>
  // CHECK: torch.promote_dtypes %arg2, %arg2 : (!torch.list<int>, !torch.list<int>) -> !torch.int
  %3 = torch.promote_dtypes %l, %l : (!torch.list<int>, !torch.list<int>) -> !torch.int
  // CHECK: torch.linear_params.create %arg0, %arg0 : !torch.tensor, !torch.tensor
  %4 = torch.linear_params.create %t, %t : !torch.tensor, !torch.tensor
  // CHECK: torch.tensor.literal(dense<1> : tensor<2xsi64>) : !torch.tensor
  %5 = torch.tensor.literal(dense<1> : tensor<2xsi64>) : !torch.tensor
  // CHECK: torch.shape.calculate {
  // CHECK: } shapes {
  %6 = torch.shape.calculate {
    torch.shape.calculate.yield %t : !torch.tensor
  } shapes {
    torch.shape.calculate.yield.shapes %l : !torch.list<int>
  } : !torch.tensor
  // CHECK: torch.dtype.calculate {
  // CHECK: } dtypes {
  %7 = torch.dtype.calculate {
    torch.dtype.calculate.yield %t : !torch.tensor
  } dtypes {
    torch.dtype.calculate.yield.dtypes %n : !torch.int
  } : !torch.tensor
  // CHECK: torch_c.to_f64 %arg4
  %8 = torch_c.to_f64 %f
  %9 = torch_c.from_f64 %8
  %10 = torch_c.to_i1 %b
  %11 = torch_c.from_i1 %10
  // CHECK: torch_c.get_next_seed : () -> i64
  %12 = torch_c.get_next_seed : () -> i64
  %13 = torch_c.i64_to_generator %12
  %14 = torch_c.generator_to_i64 %13
  // CHECK: "torch.constant.number"()
  %15 = "torch.constant.number"() {value = 2 : i64} : () -> !torch.number
  %16 = torch.prim.TupleConstruct %n : !torch.int -> !torch.tuple<int>
  // CHECK: torch.prim.TupleUnpack %{{.*}} : !torch.tuple<int> -> !torch.int
  %17 = torch.prim.TupleUnpack %16 : !torch.tuple<int> -> !torch.int
  // CHECK: torch.operator_terminator %arg3 : !torch.int
  %18 = torch.operator "onnx.If"(%b) : (!torch.bool) -> !torch.int {
    torch.operator_terminator %n : !torch.int
  }
  // CHECK: torch.prim.If %arg5 -> () {
  torch.prim.If %b -> () {
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  return
}

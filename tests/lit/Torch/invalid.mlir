// RUN: taper-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{integers other than i1 are signed or unsigned}}
func.func private @signless(!torch.vtensor<[2],i64>)

// -----

// expected-error @+1 {{a size is `?` or at least 0, not -1}}
func.func private @negative(!torch.vtensor<[-1],f32>)

// -----

// expected-error @+1 {{unknown torch type `long`}}
func.func private @unknown(!torch.list<long>)

// -----

func.func @operand_count(%x: !torch.vtensor) {
  // expected-error @+1 {{has 2 operands and 1 results, but its schema is aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor}}
  %0 = torch.aten.add.Tensor %x, %x : !torch.vtensor, !torch.vtensor -> !torch.vtensor
  return
}

// -----

func.func @operand_type(%x: !torch.vtensor, %n: !torch.int) {
  // expected-error @+1 {{needs int[] for `dims`, not '!torch.int'}}
  %0 = torch.aten.permute %x, %n : !torch.vtensor, !torch.int -> !torch.vtensor
  return
}

// -----

func.func @result_type(%x: !torch.vtensor) {
  // expected-error @+1 {{returns Tensor as result 0, not '!torch.int'}}
  %0 = torch.aten.sin %x : !torch.vtensor -> !torch.int
  return
}

// -----

func.func @list_element(%x: !torch.float) {
  // expected-error @+1 {{element 0 is a '!torch.float', which is not a '!torch.int'}}
  %0 = torch.prim.ListConstruct %x : (!torch.float) -> !torch.list<int>
  return
}

// -----

func.func @literal() {
  // expected-error @+1 {{holds a 'tensor<2xf32>', so it cannot be a '!torch.vtensor<[3],f32>'}}
  %0 = torch.vtensor.literal(dense<1.0> : tensor<2xf32>) : !torch.vtensor<[3],f32>
  return
}

// -----

func.func @bound_rank(%x: !torch.vtensor<[?,2],f32>) {
  %0 = torch.symbolic_int "n" {min_val = 1, max_val = 8} : !torch.int
  // expected-error @+1 {{gives 1 sizes to a '!torch.vtensor<[?,2],f32>'}}
  torch.bind_symbolic_shape %x, [%0], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?,2],f32>
  return
}

// -----

func.func @branch(%c: !torch.bool) {
  %0 = torch.prim.If %c -> (!torch.bool) {
    torch.prim.If.yield %c : !torch.bool
  } else {
    // expected-error @+1 {{has 0 values, but needs 1}}
    torch.prim.If.yield
  }
  return
}

// -----

func.func @cast(%x: !torch.vtensor<[2],f32>) {
  // expected-error @+1 {{cannot see a '!torch.vtensor<[2],f32>' as a '!torch.vtensor<[3],f32>'}}
  %0 = torch.tensor_static_info_cast %x : !torch.vtensor<[2],f32> to !torch.vtensor<[3],f32>
  return
}

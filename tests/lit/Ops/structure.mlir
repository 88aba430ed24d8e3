// What back ends rely on in the core that definitions emit.
// RUN: taper-opt %s --torch-to-core-pipeline | FileCheck %s

!I = !torch.int
!Ints = !torch.list<int>
!None = !torch.none

// Equal symbols are checked once, and then are one size.
// CHECK-LABEL: @symbolic_sizes
// CHECK: %[[N:.*]] = core.dim %arg0, 0
// CHECK: core.assert {{.*}}"dim 0 of argument 'x' has size {0}, but must be at least 1"
// CHECK: core.assert {{.*}}"dim 0 of argument 'x' has size {0}, but must be at most 64"
// CHECK: core.assert {{.*}}"dim 0 of argument 1 has size {0}, but must be {1}, to agree with dim 0 of argument 'x'"
// CHECK-NEXT: %[[Y:.*]] = core.refine %arg1 sizes(%[[N]])
// CHECK-NEXT: core.mul %arg0, %[[Y]]
!Open = !torch.vtensor<[?],f32>
func.func @symbolic_sizes(%x: !Open {taper.name = "x"}, %y: !Open) -> !Open {
  %n = torch.symbolic_int "n" {min_val = 2, max_val = 64} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : !Open
  torch.bind_symbolic_shape %y, [%n], affine_map<()[s0] -> (s0)> : !Open
  %0 = torch.aten.mul.Tensor %x, %y : !Open, !Open -> !Open
  return %0 : !Open
}

// CHECK-LABEL: @strict_sizes_never_stretch
// CHECK: core.assert {{.*}}do not broadcast
// CHECK-NOT: core.gather
// CHECK: core.mul
func.func @strict_sizes_never_stretch(%x: !Open, %y: !Open) -> !Open attributes {torch.assume_strict_symbolic_shapes} {
  %0 = torch.aten.mul.Tensor %x, %y : !Open, !Open -> !Open
  return %0 : !Open
}

// CHECK-LABEL: @linear_is_one_matmul
// CHECK-DAG: %[[W:.*]] = core.transpose %arg1 [1, 0]
// CHECK-DAG: %[[X:.*]] = core.reshape %arg0 : tensor<2x5x4xf32> -> tensor<10x4xf32>
// CHECK: %[[Y:.*]] = core.matmul %[[X]], %[[W]]
// CHECK-NEXT: core.reshape %[[Y]] : tensor<10x3xf32> -> tensor<2x5x3xf32>
// CHECK-NEXT: return
func.func @linear_is_one_matmul(%x: !torch.vtensor<[2,5,4],f32>, %w: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[2,5,3],f32> {
  %none = torch.constant.none
  %0 = torch.aten.linear %x, %w, %none : !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[3,4],f32>, !None -> !torch.vtensor<[2,5,3],f32>
  return %0 : !torch.vtensor<[2,5,3],f32>
}

// CHECK-LABEL: @batch_norm_is_a_mul_and_an_add
// CHECK: core.sub {{.*}} : tensor<4xf32>
// CHECK-NEXT: core.broadcast
// CHECK-NEXT: %[[SCALED:.*]] = core.mul %arg0
// CHECK-NEXT: core.broadcast
// CHECK-NEXT: core.add %[[SCALED]]
// CHECK-NEXT: return
!Image = !torch.vtensor<[1,4,6,6],f32>
!Row = !torch.vtensor<[4],f32>
!Empty = !torch.vtensor<[0],f32>
func.func @batch_norm_is_a_mul_and_an_add(%x: !Image, %w: !Row, %b: !Row, %mean: !Row, %var: !Row) -> !Image {
  %eps = torch.constant.float 1.0e-5
  %0:3 = torch.aten._native_batch_norm_legit_no_training %x, %w, %b, %mean, %var, %eps, %eps : !Image, !Row, !Row, !Row, !Row, !torch.float, !torch.float -> !Image, !Empty, !Empty
  return %0#0 : !Image
}

// CHECK-LABEL: @unused_indices_cost_nothing
// CHECK-NEXT: core.window_reduce max %arg0
// CHECK-NEXT: return
func.func @unused_indices_cost_nothing(%x: !Image) -> !torch.vtensor<[1,4,3,3],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %false = torch.constant.bool false
  %one = torch.prim.ListConstruct %int1 : (!I) -> !Ints
  %two = torch.prim.ListConstruct %int2 : (!I) -> !Ints
  %three = torch.prim.ListConstruct %int3 : (!I) -> !Ints
  %0:2 = torch.aten.max_pool2d_with_indices %x, %three, %two, %one, %one, %false : !Image, !Ints, !Ints, !Ints, !Ints, !torch.bool -> !torch.vtensor<[1,4,3,3],f32>, !torch.vtensor<[1,4,3,3],si64>
  return %0#0 : !torch.vtensor<[1,4,3,3],f32>
}

// CHECK-LABEL: @attention_is_a_composite
// CHECK-NEXT: %[[OUT:.*]] = core.composite "attention"(%arg0, %arg1, %arg2) {has_bias = false, is_causal = false, scale = 2.500000e-01 : f64}
// CHECK: core.matmul
// CHECK: core.exp
// CHECK: %[[MIXED:.*]] = core.matmul
// CHECK: %[[NORMALIZED:.*]] = core.mul %[[MIXED]]
// CHECK-NEXT: core.yield %[[NORMALIZED]]
// CHECK-NEXT: }
// CHECK-NEXT: return %[[OUT]]
!Heads = !torch.vtensor<[1,2,5,16],f32>
func.func @attention_is_a_composite(%q: !Heads, %k: !Heads, %v: !Heads) -> !Heads {
  %zero = torch.constant.float 0.0
  %false = torch.constant.bool false
  %none = torch.constant.none
  %0:2 = torch.aten._scaled_dot_product_flash_attention_for_cpu %q, %k, %v, %zero, %false, %none, %none : !Heads, !Heads, !Heads, !torch.float, !torch.bool, !None, !None -> !Heads, !torch.vtensor<[1,2,5],f32>
  return %0#0 : !Heads
}

// CHECK-LABEL: @small_powers_multiply
// CHECK-NEXT: %[[SQUARE:.*]] = core.mul %arg0, %arg0
// CHECK-NEXT: %[[CUBE:.*]] = core.mul %[[SQUARE]], %arg0
// CHECK-NEXT: core.add %arg0, %[[CUBE]]
// CHECK-NEXT: return
func.func @small_powers_multiply(%x: !Row) -> !Row {
  %int1 = torch.constant.int 1
  %three = torch.constant.float 3.0
  %0 = torch.aten.pow.Tensor_Scalar %x, %three : !Row, !torch.float -> !Row
  %1 = torch.aten.add.Tensor %x, %0, %int1 : !Row, !Row, !I -> !Row
  return %1 : !Row
}

// RUN: taper-opt %s --convert-core-to-gpu-kernels=target=sm_80 | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: taper-opt %s --convert-core-to-gpu-kernels | FileCheck %s --check-prefixes=CHECK,SPIRV
// RUN: not taper-opt %s --convert-core-to-gpu-kernels=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// The product and its epilogue are one kernel, which stages the halves themselves on tensor cores.
// CHECK: module attributes {taper.threads = array<i64: 16, 16>}
// CUDA: llvm.call @llvm.nvvm.mma.m16n8k16
// SPIRV: llvm.intr.fmuladd
// CHECK: math.sin
// CUDA: llvm.mlir.global internal @shared0() {{.*}} x f16>
// SPIRV: llvm.mlir.global internal @shared0() {{.*}} x f32>
// CHECK-NOT: taper.threads
// CHECK: llvm.call @taper_rt_enqueue
// CHECK-NOT: llvm.call @taper_rt_enqueue

// UNKNOWN: unknown target 'sm_1'
func.func @main(%x: tensor<64x64xf16>) -> tensor<64x64xf32> {
  %wide = core.cast %x : tensor<64x64xf16> -> tensor<64x64xf32>
  %product = core.matmul %wide, %wide : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %result = core.sin %product : tensor<64x64xf32>
  return %result : tensor<64x64xf32>
}

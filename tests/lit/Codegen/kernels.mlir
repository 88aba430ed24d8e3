// RUN: taper-opt %s --convert-core-to-cpu-kernels=features=+avx | FileCheck %s -DTILE=8xf32
// RUN: taper-opt %s --convert-core-to-cpu-kernels=features=+avx512f | FileCheck %s -DTILE=16xf32

// Two equal layers share one kernel, whose vectors are the processor's.
// CHECK:     llvm.func @[[KERNEL:taper_[0-9a-f]+]](
// CHECK:       llvm.intr.fmuladd{{.*}} -> vector<[[TILE]]>
// CHECK-NOT: llvm.func @taper_{{[0-9a-f]+}}(
// CHECK:     llvm.func @taper_main_0(
// CHECK:       llvm.mlir.addressof @[[KERNEL]]
// CHECK:       llvm.mlir.addressof @[[KERNEL]]
func.func @layers(%x: tensor<?x64xf32>, %a: tensor<64x64xf32>, %b: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %0 = core.matmul %x, %a : tensor<?x64xf32>, tensor<64x64xf32> -> tensor<?x64xf32>
  %1 = core.matmul %0, %b : tensor<?x64xf32>, tensor<64x64xf32> -> tensor<?x64xf32>
  return %1 : tensor<?x64xf32>
}

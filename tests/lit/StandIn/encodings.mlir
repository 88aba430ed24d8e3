// RUN: taper-opt %s > %t
// RUN: sed 's/$/\r/' %s | taper-opt | diff - %t
// RUN: sed '1s/^/\xEF\xBB\xBF/' %s | taper-opt | diff - %t
// RUN: iconv -f UTF-8 -t UTF-16 %s | taper-opt | diff - %t
// RUN: taper-opt %s --mlir-print-op-generic | taper-opt | diff - %t
// RUN: taper-opt %s --emit-bytecode | taper-opt | diff - %t
// RUN: taper-opt %s --convert-torch-to-linalg | mlir-opt | FileCheck %s
// RUN: taper-opt %s --emit-bytecode -o %t.bc
// RUN: head -c 60 %t.bc | not taper-opt 2>&1 | grep error:

// CHECK: dense_resource<__elided__>
// CHECK: arith.mulf
func.func @weighted(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %w = torch.vtensor.literal(dense_resource<__elided__> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %0 = torch.aten.mul.Tensor %x, %w : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

// A pass that fails leaves a file that fails in the same way.
// RUN: rm -f %t
// RUN: not taper-opt %s --convert-torch-to-linalg --mlir-pass-pipeline-crash-reproducer=%t 2>&1 | FileCheck %s
// RUN: not taper-opt %t --run-reproducer 2>&1 | FileCheck %s

// CHECK: error: unsupported
// CHECK: aten.mystery
func.func @missing(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %0 = torch.operator "torch.aten.mystery"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}

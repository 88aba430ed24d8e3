// Old spellings work, or say what to do instead.
// RUN: taper-opt %s -pass-pipeline='torch-backend-to-linalg-on-tensors-backend-pipeline' | FileCheck %s
// RUN: taper-opt %s -pass-pipeline 'func.func(convert-torch-to-linalg)' | FileCheck %s
// RUN: taper-opt %s -pass-pipeline='builtin.module(builtin.func(canonicalize, convert-torch-to-std))' | FileCheck %s
// RUN: taper-opt %s -convert-torch-to-std | FileCheck %s
// RUN: taper-opt %s -torchscript-function-to-torch-backend-pipeline -convert-torch-to-linalg | FileCheck %s
// RUN: taper-opt %s -p='builtin.module(cse),builtin.module(convert-torch-to-linalg)' | FileCheck %s
// RUN: taper-opt %s -p='builtin.module(builtin.module(any(convert-torch-to-linalg)))' | FileCheck %s
// RUN: taper-opt %s -torch-lower-to-backend-contract -convert-torch-to-linalg | FileCheck %s
// RUN: taper-opt %s -p='torch-backend-to-tosa-backend-pipeline,func.func(tosa-to-linalg)' | FileCheck %s
// CHECK: math.tanh

// RUN: taper-opt %s -p='builtin.func(cse,convert-torch-to-linalg{allow-non-finites=false},cse)' -print-ir-after-all 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DUMPS
// DUMPS: IR Dump After CSE
// DUMPS: IR Dump After ConvertTorchToLinalg (convert-torch-to-linalg)
// DUMPS: IR Dump After CSE

// RUN: not taper-opt %s -p='builtin.module(func.fn(cse))' 2>&1 | FileCheck %s --check-prefix=ANCHOR
// ANCHOR: the passes in `func.fn(...)` would never run
// RUN: not taper-opt %s -p='func.func(cse' 2>&1 | FileCheck %s --check-prefix=BRACKET
// BRACKET: a comma or a bracket is missing
// RUN: not taper-opt %s -torch-globalize-object-graph 2>&1 | FileCheck %s --check-prefix=OBJECTS
// OBJECTS: unsupported pass torch-globalize-object-graph: {{.*}}torch.export
// RUN: not taper-opt %s -p='torch-simplification-pipeline{extra-library=a.mlir}' 2>&1 | FileCheck %s --check-prefix=LIBRARY
// LIBRARY: unsupported extra-library
// RUN: taper-opt --show-dialects | grep torch_c
// RUN: taper-opt --list-passes | grep convert-torch-to-linalg

func @old(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %two = torch.constant.int 2
  %sizes = torch.prim.ListConstruct %two : (!torch.int) -> !torch.list<!torch.int>
  %0 = torch.aten.view %x, %sizes : !torch.vtensor<[2],f32>, !torch.list<!torch.int> -> !torch.vtensor<[2],f32>
  %1 = torch.aten.tanh %0 : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %1 : !torch.vtensor<[2],f32>
}

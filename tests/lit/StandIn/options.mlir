// An option either takes effect or says that it does not.
// RUN: taper-opt %s -p 'torchdynamo-export-to-torch-backend-pipeline{allow-non-finites=false}' \
// RUN:   | FileCheck %s --check-prefix=FINITE --implicit-check-not=0xFFF0
// RUN: taper-opt %s -p 'convert-torch-to-tmtensor,convert-torch-to-linalg{allow-non-finites=false}' \
// RUN:   | FileCheck %s --check-prefix=FINITE --implicit-check-not=0xFC00
// RUN: taper-opt %s --convert-torch-to-linalg=allow-non-finites=false | mlir-opt \
// RUN:   | FileCheck %s --check-prefix=FINITE --implicit-check-not=0xFC00
// FINITE: -6.550400e+04

// RUN: taper-opt %s -p 'convert-torch-to-arith,convert-torch-to-linalg{keep=aten.masked_fill}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LATE
// LATE: warning: `keep` has no effect on convert-torch-to-linalg

// RUN: taper-opt %s -p 'convert-torch-to-linalg{keep=aten.where,aten.masked_fill}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ABSENT
// ABSENT: warning: nothing is kept for aten.where, since the module has no such operator; it holds aten.masked_fill.Scalar

// RUN: taper-opt %s -p 'convert-torch-to-stablehlo{enable-static-shape=true}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=STATIC
// STATIC: warning: enable-static-shape has no effect

// RUN: taper-opt %s -p 'torch-shape-refinement-pipeline{backend-legal-ops=aten.masked_fill}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IDLE -DNAME=backend-legal-ops
// RUN: taper-opt %s -p 'torchdynamo-export-to-torch-backend-pipeline{shape-dtype-refine=true}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IDLE -DNAME=shape-dtype-refine
// IDLE: warning: [[NAME]] has no effect

!T = !torch.vtensor<[?],f16>
func.func @mask(%x: !T, %m: !torch.vtensor<[?],i1>) -> !T {
  %low = torch.constant.float 0xFFF0000000000000
  %0 = torch.aten.masked_fill.Scalar %x, %m, %low : !T, !torch.vtensor<[?],i1>, !torch.float -> !T
  return %0 : !T
}

// Tracing rejects these before Taper sees them, but text does not.
// RUN: not taper-opt %s --split-input-file --convert-torch-to-core 2>&1 | FileCheck %s

func.func @topk(%x: !torch.vtensor<[2],f32>) {
  %zero = torch.constant.int 0
  %k = torch.constant.int 3
  %no = torch.constant.bool false
  // CHECK: error: {{.*}}k is 3, but must be from 0 to 2, the size of dim 0
  %0:2 = torch.aten.topk %x, %k, %zero, %no, %no
      : !torch.vtensor<[2],f32>, !torch.int, !torch.int, !torch.bool, !torch.bool
      -> !torch.vtensor, !torch.vtensor
  return
}
// -----
func.func @kthvalue(%x: !torch.vtensor<[2],f32>) {
  %zero = torch.constant.int 0
  %no = torch.constant.bool false
  // CHECK: error: {{.*}}k is 0, but must be from 1 to 2, the size of dim 0
  %0:2 = torch.aten.kthvalue %x, %zero, %zero, %no
      : !torch.vtensor<[2],f32>, !torch.int, !torch.int, !torch.bool -> !torch.vtensor, !torch.vtensor
  return
}
// -----
func.func @median(%x: !torch.vtensor<[0],f32>) {
  %zero = torch.constant.int 0
  %no = torch.constant.bool false
  // CHECK: error: {{.*}}dim 0 of the shape [0] is empty
  %0:2 = torch.aten.median.dim %x, %zero, %no
      : !torch.vtensor<[0],f32>, !torch.int, !torch.bool -> !torch.vtensor, !torch.vtensor
  return
}
// -----
func.func @bools(%x: !torch.vtensor<[2],i1>) {
  // CHECK: error: {{.*}}the input must hold numbers, but is bool
  %0 = torch.aten.median %x : !torch.vtensor<[2],i1> -> !torch.vtensor
  return
}
// -----
func.func @bucketize(%x: !torch.vtensor<[2,3],f32>) {
  %no = torch.constant.bool false
  // CHECK: error: {{.*}}the boundaries must be 1-d, but are [2, 3]
  %0 = torch.aten.bucketize.Tensor %x, %x, %no, %no
      : !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32>, !torch.bool, !torch.bool -> !torch.vtensor
  return
}
// -----
func.func @searchsorted(%x: !torch.vtensor<[2,3],f32>, %y: !torch.vtensor<[3],f32>) {
  %no = torch.constant.bool false
  %none = torch.constant.none
  // CHECK: error: {{.*}}the sequence [2, 3] must be 1-d, or match the values [3]
  %0 = torch.aten.searchsorted.Tensor %x, %y, %no, %no, %none, %none
      : !torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.bool, !torch.bool, !torch.none,
        !torch.none -> !torch.vtensor
  return
}

// Each function breaks the constraint of CoreOps.td that it is named for.
// RUN: taper-opt %s --split-input-file --verify-diagnostics

func.func @unary_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{all of {input, result} have same type}}
  "core.exp"(%x) : (tensor<2x3xf32>) -> tensor<6xf32>
  return
}
// -----
func.func @unary_kind(%x: tensor<2xsi32>) {
  // expected-error @+1 {{must be ranked tensor of float elements}}
  core.exp %x : tensor<2xsi32>
  return
}
// -----
func.func @signless(%x: tensor<2xi32>) {
  // expected-error @+1 {{must be ranked tensor of signed, unsigned or float elements}}
  core.neg %x : tensor<2xi32>
  return
}
// -----
func.func @binary_c1(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{all of {lhs, rhs, result} have same type}}
  "core.add"(%x, %y) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}
// -----
func.func @comparison_c1(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{all of {lhs, rhs} have same type}}
  "core.lt"(%x, %y) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi1>
  return
}
// -----
func.func @comparison_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result is a bool tensor with the shape of lhs}}
  "core.lt"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<6xi1>
  return
}
// -----
func.func @select_c1(%c: tensor<2xi1>, %x: tensor<2xf32>, %y: tensor<2xf64>) {
  // expected-error @+1 {{all of {onTrue, onFalse, result} have same type}}
  "core.select"(%c, %x, %y) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf64>) -> tensor<2xf32>
  return
}
// -----
func.func @select_c2(%c: tensor<i1>, %x: tensor<2xf32>) {
  // expected-error @+1 {{condition is a bool tensor with the shape of result}}
  "core.select"(%c, %x, %x) : (tensor<i1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}
// -----
func.func @cast_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the result must be 'tensor<2x3xf64>'}}
  core.cast %x : tensor<2x3xf32> -> tensor<?x3xf64>
  return
}
// -----
func.func @constant_c1() {
  // expected-error @+1 {{all of {value, result} have same type}}
  "core.constant"() {value = dense<1.0> : tensor<2xf32>} : () -> tensor<3xf32>
  return
}
// -----
func.func @bitcast_c1(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C1)}}
  core.bitcast %x : tensor<2xf32> -> tensor<?xsi32>
  return
}
// -----
func.func @bitcast_c2(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C2) 32 bits become 16}}
  core.bitcast %x : tensor<2xf32> -> tensor<2xsi16>
  return
}
// -----
func.func @to_scalar_c1(%x: tensor<1xf64>) {
  // expected-error @+1 {{(C1) the operand must be 0-d}}
  core.to_scalar %x : tensor<1xf64> -> f64
  return
}
// -----
func.func @to_scalar_c2(%x: tensor<si32>) {
  // expected-error @+1 {{(C2) the operand must hold 'si64'}}
  core.to_scalar %x : tensor<si32> -> index
  return
}
// -----
func.func @from_scalar_c1(%s: f64) {
  // expected-error @+1 {{(C1) the result must be 0-d}}
  core.from_scalar %s : f64 -> tensor<1xf64>
  return
}
// -----
func.func @from_scalar_c2(%s: index) {
  // expected-error @+1 {{(C2) the result must hold 'si64'}}
  core.from_scalar %s : index -> tensor<si32>
  return
}
// -----
func.func @iota_c1() {
  // expected-error @+1 {{(C1) the result must be 1-d and hold si64}}
  core.iota : tensor<3xsi32>
  return
}
// -----
func.func @iota_c2() {
  // expected-error @+1 {{(C2) needs 1 sizes}}
  core.iota : tensor<?xsi64>
  return
}
// -----
func.func @dim_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) a tensor of rank 2 has no axis -1}}
  core.dim %x, -1 : tensor<2x3xf32>
  return
}
// -----
func.func @assert_c1(%ok: i1) {
  // expected-error @+1 {{(C1) the message names {1},}}
  core.assert %ok, "{0} and {1}"(%ok : i1)
  return
}
// -----
func.func @guard_c1(%x: tensor<2x3xf32>, %v: tensor<3xi1>) {
  // expected-error @+1 {{valid is a bool tensor with the shape of input}}
  "core.guard"(%x, %v) {message = ""} : (tensor<2x3xf32>, tensor<3xi1>) -> tensor<2x3xf32>
  return
}
// -----
func.func @guard_c2(%x: tensor<2x3xf32>, %v: tensor<2x3xi1>) {
  // expected-error @+1 {{(C2) the message names {1},}}
  core.guard %x, %v, "{0} and {1}" : tensor<2x3xf32>
  return
}
// -----
func.func @refine_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type 'f32' becomes 'f64'}}
  core.refine %x : tensor<2x3xf32> -> tensor<2x3xf64>
  return
}
// -----
func.func @refine_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) the result must be}}
  core.refine %x : tensor<2x3xf32> -> tensor<3x2xf32>
  return
}
// -----
func.func @refine_c3(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) needs 1 sizes}}
  core.refine %x : tensor<2x3xf32> -> tensor<?x3xf32>
  return
}
// -----
func.func @reshape_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type}}
  core.reshape %x : tensor<2x3xf32> -> tensor<6xf64>
  return
}
// -----
func.func @reshape_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) 'tensor<2x3xf32>' and 'tensor<5xf32>' differ}}
  core.reshape %x : tensor<2x3xf32> -> tensor<5xf32>
  return
}
// -----
func.func @reshape_c3(%x: tensor<2x3xf32>, %n: index) {
  // expected-error @+1 {{(C3) needs 0 sizes}}
  core.reshape %x sizes(%n) : tensor<2x3xf32> -> tensor<6xf32>
  return
}
// -----
func.func @transpose_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type}}
  core.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf64>
  return
}
// -----
func.func @transpose_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) [1, 1] does not permute 2 axes}}
  core.transpose %x [1, 1] : tensor<2x3xf32> -> tensor<3x3xf32>
  return
}
// -----
func.func @transpose_c3(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) the result must be 'tensor<3x2xf32>'}}
  core.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @broadcast_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type}}
  core.broadcast %x [0, 1] : tensor<2x3xf32> -> tensor<2x3xf64>
  return
}
// -----
func.func @broadcast_c2_order(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) axes [1, 0] must increase}}
  core.broadcast %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  return
}
// -----
func.func @broadcast_c2_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs one entry for each input axis}}
  core.broadcast %x [0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @broadcast_c3(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) size 2 cannot stretch to 4}}
  core.broadcast %x [0, 1] : tensor<2x3xf32> -> tensor<4x3xf32>
  return
}
// -----
func.func @broadcast_c4(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C4) needs 1 sizes}}
  core.broadcast %x [1, 2] : tensor<2x3xf32> -> tensor<?x2x3xf32>
  return
}
// -----
func.func @slice_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the rank 2 becomes 1}}
  core.slice %x[0, 0] steps [1, 1] : tensor<2x3xf32> -> tensor<3xf32>
  return
}
// -----
func.func @slice_c2_starts(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs one start for each axis}}
  core.slice %x[0] steps [1, 1] : tensor<2x3xf32> -> tensor<1x3xf32>
  return
}
// -----
func.func @slice_c2_steps(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs one positive step}}
  core.slice %x[0, 2] steps [1, -1] : tensor<2x3xf32> -> tensor<1x3xf32>
  return
}
// -----
func.func @slice_c3(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) reads outside axis 1}}
  core.slice %x[0, 1] steps [1, 2] : tensor<2x3xf32> -> tensor<2x2xf32>
  return
}
// -----
func.func @slice_c4(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C4) needs 1 sizes}}
  core.slice %x[0, 0] steps [1, 1] : tensor<2x3xf32> -> tensor<?x3xf32>
  return
}
// -----
func.func @reverse_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) a tensor of rank 2 has no axis 2}}
  core.reverse %x [2] : tensor<2x3xf32>
  return
}
// -----
func.func @pad_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type}}
  core.pad reflect %x[0, 0] : tensor<2x3xf32> -> tensor<2x3xf64>
  return
}
// -----
func.func @pad_c2_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs one low for each axis}}
  core.pad reflect %x[0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @pad_c2_negative(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) axis 1 has negative padding}}
  core.pad reflect %x[0, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @pad_c3_missing(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) exactly the constant mode has a value}}
  core.pad constant %x[0, 1] : tensor<2x3xf32> -> tensor<2x4xf32>
  return
}
// -----
func.func @pad_c3_type(%x: tensor<2x3xf32>, %v: tensor<f64>) {
  // expected-error @+1 {{(C3) the value must be a 0-d tensor}}
  core.pad constant %x[0, 1] with(%v : tensor<f64>) : tensor<2x3xf32> -> tensor<2x4xf32>
  return
}
// -----
func.func @pad_c4_reflect(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C4) axis 1 of size 3 is too short}}
  core.pad reflect %x[0, 0] : tensor<2x3xf32> -> tensor<2x6xf32>
  return
}
// -----
func.func @pad_c4_circular(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C4) axis 0 of size 2 is too short}}
  core.pad circular %x[3, 0] : tensor<2x3xf32> -> tensor<5x3xf32>
  return
}
// -----
func.func @pad_c4_replicate(%x: tensor<0xf32>) {
  // expected-error @+1 {{(C4) axis 0 of size 0 is too short}}
  core.pad replicate %x[1] : tensor<0xf32> -> tensor<1xf32>
  return
}
// -----
func.func @pad_c5(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C5) needs 1 sizes}}
  core.pad reflect %x[0, 1] : tensor<2x3xf32> -> tensor<2x?xf32>
  return
}
// -----
func.func @concat_c1(%x: tensor<2x3xf32>, %y: tensor<3xf32>) {
  // expected-error @+1 {{(C1) the rank 1 becomes 2}}
  core.concat %x, %y axis 0 : tensor<2x3xf32>, tensor<3xf32> -> tensor<3x3xf32>
  return
}
// -----
func.func @concat_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) a tensor of rank 2 has no axis 2}}
  core.concat %x axis 2 : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @concat_c3_other(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{(C3) an input must be}}
  core.concat %x, %y axis 0 : tensor<2x3xf32>, tensor<2x4xf32> -> tensor<4x3xf32>
  return
}
// -----
func.func @concat_c3_total(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) the sizes along axis 0 do not add up to 5}}
  core.concat %x, %x axis 0 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<5x3xf32>
  return
}
// -----
func.func @concat_c4(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C4) needs 1 sizes}}
  core.concat %x axis 0 : tensor<2x3xf32> -> tensor<?x3xf32>
  return
}
// -----
func.func @gather_c1(%x: tensor<2x3xf32>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C1) the element type}}
  core.gather %x[%i] axes [0] at 0 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5x3xf64>
  return
}
// -----
func.func @gather_c2(%x: tensor<2x3xf32>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C2) needs one axis for each}}
  core.gather %x[%i] axes [0, 1] at 0 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5xf32>
  return
}
// -----
func.func @gather_c3(%x: tensor<2x3xf32>, %i: tensor<5xsi32>) {
  // expected-error @+1 {{(C3) the indices must have one type and hold si64}}
  core.gather %x[%i] axes [0] at 0 : tensor<2x3xf32>, tensor<5xsi32> -> tensor<5x3xf32>
  return
}
// -----
func.func @gather_c4_position(%x: tensor<2x3xf32>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C4) the position must be between 0 and 1}}
  core.gather %x[%i] axes [0] at -1 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5x3xf32>
  return
}
// -----
func.func @gather_c4_shape(%x: tensor<2x3xf32>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C4) the result must be 'tensor<3x5xf32>'}}
  core.gather %x[%i] axes [0] at 1 : tensor<2x3xf32>, tensor<5xsi64> -> tensor<5x3xf32>
  return
}
// -----
func.func @scatter_c1(%x: tensor<2x3xf32>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C1) the updates must be 'tensor<5x3xf32>'}}
  core.scatter %x into %x[%i] axes [0] at 0 : tensor<2x3xf32> into tensor<2x3xf32>, tensor<5xsi64>
  return
}
// -----
func.func @scatter_c2(%x: tensor<5xi1>, %i: tensor<5xsi64>) {
  // expected-error @+1 {{(C2) bools combine only by max and min}}
  core.scatter sum %x into %x[%i] axes [0] at 0 : tensor<5xi1> into tensor<5xi1>, tensor<5xsi64>
  return
}
// -----
func.func @reduce_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the element type}}
  core.reduce sum %x [0] : tensor<2x3xf32> -> tensor<3xf64>
  return
}
// -----
func.func @reduce_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs an axis}}
  core.reduce sum %x [] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @reduce_c3(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) the result must be 'tensor<3xf32>'}}
  core.reduce sum %x [0] : tensor<2x3xf32> -> tensor<1x3xf32>
  return
}
// -----
func.func @reduce_c4(%x: tensor<2xi1>) {
  // expected-error @+1 {{(C4) bools combine only by max and min}}
  core.reduce product %x [0] : tensor<2xi1> -> tensor<i1>
  return
}
// -----
func.func @scan_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) a tensor of rank 2 has no axis 2}}
  core.scan sum %x axis 2 : tensor<2x3xf32>
  return
}
// -----
func.func @scan_c2(%x: tensor<2xi1>) {
  // expected-error @+1 {{(C2) bools combine only by max and min}}
  core.scan sum %x axis 0 : tensor<2xi1>
  return
}
// -----
func.func @argsort_c1_element(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C1) the result must hold si64}}
  core.argsort %x axis 0 : tensor<2xf32> -> tensor<2xsi32>
  return
}
// -----
func.func @argsort_c1_shape(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C1)}}
  core.argsort %x axis 0 : tensor<2xf32> -> tensor<3xsi64>
  return
}
// -----
func.func @argsort_c2(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C2) a tensor of rank 1 has no axis 1}}
  core.argsort descending %x axis 1 : tensor<2xf32> -> tensor<2xsi64>
  return
}
// -----
func.func @window_reduce_c1(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C1) the batch and the channels must be kept}}
  core.window_reduce max %x window [2] strides [1] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x2x7xf32>
  return
}
// -----
func.func @window_reduce_c2_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) needs 1 to 3 spatial axes}}
  core.window_reduce max %x window [2] strides [1] dilations [1] low [0] high [0]
      : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @window_reduce_c2_count(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C2) needs a window, a stride, a dilation and padding}}
  core.window_reduce max %x window [2, 2] strides [1] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @window_reduce_c2_dilation(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C2) windows, strides and dilations must be positive}}
  core.window_reduce max %x window [2] strides [1] dilations [0] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @window_reduce_c2_padding(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C2) padding must not be negative}}
  core.window_reduce max %x window [2] strides [1] dilations [1] low [-1] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @window_reduce_c3_size(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C3) the result must be 'tensor<1x4x4xf32>'}}
  core.window_reduce max %x window [2] strides [2] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @window_reduce_c3_fit(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C3) the window does not fit spatial axis 0}}
  core.window_reduce max %x window [10] strides [1] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @window_reduce_c4(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C4) needs 1 sizes}}
  core.window_reduce max %x window [2] strides [1] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x?xf32>
  return
}
// -----
func.func @window_reduce_c5(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{(C5) the combiner must be sum, max or min}}
  core.window_reduce product %x window [2] strides [1] dilations [1] low [0] high [0]
      : tensor<1x4x8xf32> -> tensor<1x4x7xf32>
  return
}
// -----
func.func @matmul_c1(%x: tensor<3xf32>) {
  // expected-error @+1 {{(C1) the rank must be at least 2}}
  core.matmul %x, %x : tensor<3xf32>, tensor<3xf32> -> tensor<3xf32>
  return
}
// -----
func.func @matmul_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) cannot multiply}}
  core.matmul %x, %x : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @matmul_c3(%x: tensor<2x3xf32>, %y: tensor<3x4xf32>) {
  // expected-error @+1 {{(C3) the result must be 'tensor<2x4xf32>'}}
  core.matmul %x, %y : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x3xf32>
  return
}
// -----
func.func @convolution_c1(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf64>) {
  // expected-error @+1 {{(C1) the element type}}
  core.convolution %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : tensor<1x4x8xf32>, tensor<6x4x3xf64> -> tensor<1x6x6xf32>
  return
}
// -----
func.func @convolution_c2(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{(C2) windows, strides and dilations must be positive}}
  core.convolution %x, %w strides [0] dilations [1] low [0] high [0] groups 1
      : tensor<1x4x8xf32>, tensor<6x4x3xf32> -> tensor<1x6x6xf32>
  return
}
// -----
func.func @convolution_c3_features(%x: tensor<1x4x8xf32>, %w: tensor<6x1x3xf32>) {
  // expected-error @+1 {{(C3) groups must be positive and divide the features}}
  core.convolution %x, %w strides [1] dilations [1] low [0] high [0] groups 4
      : tensor<1x4x8xf32>, tensor<6x1x3xf32> -> tensor<1x6x6xf32>
  return
}
// -----
func.func @convolution_c3_channels(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{(C3) the filter does not take 4 channels in 2 groups}}
  core.convolution %x, %w strides [1] dilations [1] low [0] high [0] groups 2
      : tensor<1x4x8xf32>, tensor<6x4x3xf32> -> tensor<1x6x6xf32>
  return
}
// -----
func.func @convolution_c4(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{(C4) the result must be 'tensor<1x6x6xf32>'}}
  core.convolution %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : tensor<1x4x8xf32>, tensor<6x4x3xf32> -> tensor<1x6x8xf32>
  return
}
// -----
func.func @convolution_c5(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @+1 {{(C5) needs 1 sizes}}
  core.convolution %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : tensor<1x4x8xf32>, tensor<6x4x3xf32> -> tensor<?x6x6xf32>
  return
}
// -----
func.func @composite_c1(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C1) the body's arguments must have the operands' types}}
  core.composite "c"(%x) {} : (tensor<2x3xf32>) -> tensor<6xf32> {
  ^bb0(%y: tensor<6xf32>):
    core.yield %y : tensor<6xf32>
  }
  return
}
// -----
func.func @composite_c2(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C2) the body must yield the results' types}}
  core.composite "c"(%x) {} : (tensor<2x3xf32>) -> tensor<6xf32> {
  ^bb0(%y: tensor<2x3xf32>):
    core.yield %y : tensor<2x3xf32>
  }
  return
}

// RUN: taper-opt %s --split-input-file --print-schedule -o /dev/null | FileCheck %s --match-full-lines

// The first convolution writes channels-last, straight into the padded input of
// the second. Work on weights alone happens at load.
// CHECK:      prepare: sqrt -> tensor<16xf32> in {{.*}}
// CHECK-NEXT: main: convolution mul -> tensor<1x16x6x6xf32> in buffer [[PADDED:[0-9]+]] at 144 strides [1024, 1, 128, 16]
// CHECK-NEXT: main: border -> tensor<1x16x8x8xf32> in buffer [[PADDED]] at 0 {{.*}}
// CHECK-NEXT: main: convolution add refine -> tensor<1x16x6x6xf32> in result 0 at 0 strides [576, 36, 6, 1]
func.func @convolutions(%x: tensor<1x8x6x6xf32>, %narrow: tensor<16x8x1x1xf32>) -> tensor<1x16x6x6xf32> {
  %second = core.constant dense_resource<second> : tensor<16x16x3x3xf32>
  %variance = core.constant dense_resource<variance> : tensor<16xf32>
  %scale = core.sqrt %variance : tensor<16xf32>
  %scales = core.broadcast %scale [1] : tensor<16xf32> -> tensor<1x16x6x6xf32>
  %0 = core.convolution %x, %narrow strides [1, 1] dilations [1, 1] low [0, 0] high [0, 0] groups 1
      : tensor<1x8x6x6xf32>, tensor<16x8x1x1xf32> -> tensor<1x16x6x6xf32>
  %1 = core.mul %0, %scales : tensor<1x16x6x6xf32>
  %2 = core.convolution %1, %second strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : tensor<1x16x6x6xf32>, tensor<16x16x3x3xf32> -> tensor<1x16x6x6xf32>
  %3 = core.add %2, %1 : tensor<1x16x6x6xf32>
  return %3 : tensor<1x16x6x6xf32>
}

// -----

// `x - mean` is computed twice rather than stored.
// CHECK-NEXT: main: reduce -> tensor<4xf32> {{.*}}
// CHECK-NEXT: main: reduce rsqrt -> tensor<4xf32> {{.*}}
// CHECK-NEXT: main: refine -> tensor<4x100xf32> in result 0 {{.*}}
func.func @normalise(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %mean = core.reduce sum %x [1] : tensor<4x100xf32> -> tensor<4xf32>
  %means = core.broadcast %mean [0] : tensor<4xf32> -> tensor<4x100xf32>
  %centred = core.sub %x, %means : tensor<4x100xf32>
  %squares = core.mul %centred, %centred : tensor<4x100xf32>
  %sum = core.reduce sum %squares [1] : tensor<4x100xf32> -> tensor<4xf32>
  %scale = core.rsqrt %sum : tensor<4xf32>
  %scales = core.broadcast %scale [0] : tensor<4xf32> -> tensor<4x100xf32>
  %y = core.mul %centred, %scales : tensor<4x100xf32>
  return %y : tensor<4x100xf32>
}

// -----

// Each element of the sum needs two of the product, so it is no epilogue.
// CHECK-NEXT: main: matmul -> tensor<9x9xf32> in buffer {{.*}}
// CHECK-NEXT: main: refine -> tensor<9x9xf32> in result 0 {{.*}}
func.func @symmetrise(%x: tensor<9x9xf32>) -> tensor<9x9xf32> {
  %0 = core.matmul %x, %x : tensor<9x9xf32>, tensor<9x9xf32> -> tensor<9x9xf32>
  %1 = core.transpose %0 [1, 0] : tensor<9x9xf32> -> tensor<9x9xf32>
  %2 = core.add %0, %1 : tensor<9x9xf32>
  return %2 : tensor<9x9xf32>
}

// -----

// What is stored anyway is stored inside the concatenation that takes it.
// CHECK-NEXT: main: matmul -> tensor<9x9xf32> in buffer [[JOINED:[0-9]+]] at 9 strides [18, 1]
// CHECK-NEXT: main: copy -> tensor<9x9xf32> in buffer [[JOINED]] at 0 strides [18, 1]
// CHECK-NEXT: main: reduce refine -> tensor<9xf32> in result 0 {{.*}}
func.func @join(%x: tensor<9x9xf32>) -> tensor<9xf32> {
  %0 = core.matmul %x, %x : tensor<9x9xf32>, tensor<9x9xf32> -> tensor<9x9xf32>
  %1 = core.concat %x, %0 axis 1 : tensor<9x9xf32>, tensor<9x9xf32> -> tensor<9x18xf32>
  %2 = core.reduce max %1 [1] : tensor<9x18xf32> -> tensor<9xf32>
  return %2 : tensor<9xf32>
}

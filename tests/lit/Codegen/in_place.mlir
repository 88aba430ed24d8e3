// RUN: taper-opt %s --print-schedule -o /dev/null | FileCheck %s

// A cache is neither copied in nor copied back.
// CHECK-NOT: copy
// CHECK:     main: scatter -> tensor<64x8xf32> in buffer 0
// CHECK-NEXT: main: reduce
// CHECK-NOT: main:
func.func @step(%cache: tensor<64x8xf32>, %new: tensor<1x8xf32>, %at: tensor<1xsi64>)
    -> (tensor<8xf32>, tensor<64x8xf32> {taper.updates = 0}) {
  %0 = core.scatter %new into %cache[%at] axes [0] at 0 : tensor<1x8xf32> into tensor<64x8xf32>, tensor<1xsi64>
  %1 = core.reduce sum %0 [0] : tensor<64x8xf32> -> tensor<8xf32>
  return %1, %0 : tensor<8xf32>, tensor<64x8xf32>
}

// RUN: taper-opt %s --convert-core-to-stablehlo --torch-verify-stablehlo-backend-contract \
// RUN:   | FileCheck %s
// RUN: taper-opt %s --convert-core-to-stablehlo --inline-stablehlo-weights \
// RUN:   | FileCheck %s --check-prefix=LITERAL

// CHECK-LABEL: func @types(%arg0: tensor<2xi32>, %arg1: tensor<i64>) -> (tensor<2xui32>, tensor<i64>)
// CHECK-NEXT:    %[[BITS:.*]] = "stablehlo.bitcast_convert"(%arg0)
// CHECK-NEXT:    return %[[BITS]], %arg1
func.func @types(%x: tensor<2xsi32>, %n: tensor<si64>) -> (tensor<2xui32>, index) {
  %0 = core.bitcast %x : tensor<2xsi32> -> tensor<2xui32>
  %1 = core.to_scalar %n : tensor<si64> -> index
  return %0, %1 : tensor<2xui32>, index
}

// CHECK-LABEL: func @sort
// CHECK:         %[[IOTA:.*]] = "stablehlo.dynamic_iota"
// CHECK:         %[[SORT:.*]]:2 = "stablehlo.sort"(%arg0, %[[IOTA]])
// CHECK-NEXT:    ^bb0(%[[X:[^:]*]]: tensor<i32>, %[[Y:[^:]*]]: tensor<i32>,
// CHECK-NEXT:      "stablehlo.compare"(%[[Y]], %[[X]]) {{.*}} LT
// CHECK:         dimension = 1 : i64, is_stable = true
// CHECK-NEXT:    return %[[SORT]]#1
func.func @sort(%x: tensor<2x?xsi32>) -> tensor<2x?xsi64> {
  %0 = core.argsort descending %x axis 1 : tensor<2x?xsi32> -> tensor<2x?xsi64>
  return %0 : tensor<2x?xsi64>
}

// CHECK-LABEL: func @halves
// CHECK:         "stablehlo.dot_general"{{.*}}precision HIGHEST{{.*}} -> tensor<2x2xf32>
// CHECK-NEXT:    "stablehlo.convert"{{.*}} -> tensor<2x2xf16>
func.func @halves(%x: tensor<2x2xf16>) -> tensor<2x2xf16> {
  %0 = core.matmul %x, %x : tensor<2x2xf16>, tensor<2x2xf16> -> tensor<2x2xf16>
  return %0 : tensor<2x2xf16>
}

// CHECK-LABEL: func @weight
// CHECK-NEXT:    dense_resource<pair> : tensor<2xi8>
// LITERAL:       dense<[1, -1]> : tensor<2xi8>
func.func @weight() -> tensor<2xsi8> {
  %0 = core.constant dense_resource<pair> : tensor<2xsi8>
  return %0 : tensor<2xsi8>
}

{-# dialect_resources: {builtin: {pair: "0x0800000001FF"}} #-}

"""The cases of tests/ops that the default TOSA target cannot express, as `file: case`."""

#: These run with the extension.
NEED_INT64 = {
    "test_edge_cases: int64_floor_division_is_exact",
    "test_elementwise: integer_division",
}

_BY_REASON = {
    "TOSA has no f64": [
        "test_edge_cases: zero_dim_operand_widens_only_across_categories",
        "test_elementwise: double_functions",
        "test_elementwise: promotion",
        "test_elementwise: variants",
        "test_founding_cases: every_overload",
        "test_movement: casts",
        "test_reductions: bool_totals",
        "test_reductions: integer_totals",
        "test_reductions: totals",
    ],
    "TOSA has no tensors without elements": [
        "test_contractions: empty_inner_size",
        "test_edge_cases: cat_skips_empty_operands",
        "test_edge_cases: matmul_over_empty_inner_dim_is_zero",
        "test_edge_cases: slices_wrap_once_and_then_clamp",
        "test_elementwise: softmax_edges",
        "test_movement: empty",
        "test_movement: ranges",
        "test_movement: slices",
        "test_movement: splits",
        "test_reductions: empty",
        "test_sorting: empty",
    ],
}

REFUSED = {name: reason for reason, names in _BY_REASON.items() for name in names}

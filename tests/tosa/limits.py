"""The cases of tests/ops that the default TOSA target cannot express, as `file: case`."""

#: These run with the extension.
NEED_INT64 = {
    "test_sorting: empty",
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
        "test_linalg: spectra",
        "test_movement: casts",
        "test_quantization: chosen_parameters",
        "test_reductions: bool_totals",
        "test_reductions: integer_totals",
        "test_reductions: totals",
    ],
    "TOSA cannot reach the bits of a float": ["test_indexing: bits", "test_special: parts"],
    "needs TOSA's extension controlflow": ["test_special: loops"],
}

REFUSED = {name: reason for reason, names in _BY_REASON.items() for name in names}

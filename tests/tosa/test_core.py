"""The core tests whose graphs are static and hold types that TOSA has, run from the export."""

import pytest

from tests.core import test_elementwise as elementwise
from tests.core import test_movement as movement
from tests.core import test_reductions as reductions

EXPANDED = ["expm1", "log1p", "log2", "tan", "asin", "acos", "atan", "sinh", "cosh", "erfc"]

CALLS = [
    *((elementwise.test_float_functions, op, "f32") for op in EXPANDED),
    (elementwise.test_pow_and_atan2, "f32"),
    (elementwise.test_log2_is_exact_for_powers_of_two, "f32"),
    (elementwise.test_integer_ops, "si32"),
    (elementwise.test_integer_ops, "ui8"),
    (elementwise.test_integer_ops, "ui32"),
    (elementwise.test_bool_ops,),
    (movement.test_every_type_moves, "i1"),
    (movement.test_views, False, (2, 3, 4)),
    (movement.test_pad, False, "reflect"),
    (movement.test_scatter_combines, "f32"),
    (movement.test_scatter_combines, "ui32"),
    (reductions.test_nan_and_infinity_survive, "f32"),
    (reductions.test_every_type_contracts, "si8"),
    (reductions.test_window_reduce, False, 1, "dilated"),
    (reductions.test_window_reduce, False, 2, "strided"),
    (reductions.test_convolution, False, 2, "only padding"),
    (reductions.test_convolution, False, 3, "strided"),
]


@pytest.mark.parametrize(
    "call", CALLS, ids=lambda call: "-".join([call[0].__name__, *map(str, call[1:])])
)
def test_core(call):
    test, *parameters = call
    test("tosa", *parameters)

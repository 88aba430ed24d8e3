"""A seeded slice of the column that docs/operators.md has for OpenCL."""

from tests.ops.test_opinfo import check_cell, draw_cells, process  # noqa: F401


@draw_cells(25, on_gpu=True)
def test_the_table_is_true(cell, process):  # noqa: F811
    check_cell(cell, process)

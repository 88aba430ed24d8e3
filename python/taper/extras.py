"""Tells those who come from torch-mlir what replaces its package of this name."""

raise ImportError(
    "Taper has none of torch_mlir.extras; use taper.fx.export_and_import, whose "
    "decomposition_table takes what torch._decomp.get_decompositions gives"
)

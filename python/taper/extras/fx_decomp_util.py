"""Tells those who come from torch-mlir what replaces its module of this name."""

raise ImportError(
    "Taper has no fx_decomp_util; use taper.fx.export_and_import, whose "
    "decomposition_table takes what torch._decomp.get_decompositions gives"
)

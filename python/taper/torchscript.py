"""Tells those who come from torch-mlir what replaces its module of this name."""

raise ImportError(
    "Taper reads no TorchScript; use taper.fx.export_and_import(model, *args, output_type=...)"
)

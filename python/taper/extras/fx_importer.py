"""Tells those who come from torch-mlir what replaces its module of this name."""

raise ImportError("Taper has no FxImporter; use taper.fx.export_and_import")

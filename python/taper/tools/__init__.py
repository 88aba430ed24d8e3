"""Commands that stand in for those of `torch_mlir.tools`."""

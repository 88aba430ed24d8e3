"""Reads ONNX models. Nothing here needs PyTorch."""

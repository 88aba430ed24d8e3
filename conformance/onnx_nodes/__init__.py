"""Runs ONNX's node tests, from the installed package."""

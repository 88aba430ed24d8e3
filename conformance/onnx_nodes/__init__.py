"""Runs ONNX's node tests and small models, from the installed package."""

"""Transcribes PyTorch's FX graphs to the torch dialect."""

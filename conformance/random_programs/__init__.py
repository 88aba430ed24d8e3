"""Seeded random PyTorch programs, compared with eager mode on every path."""

"""Measures Taper against PyTorch's OpInfo database, from the installed package."""

"""Measurements of Taper beside its peers. `docs/performance.md` gives the method."""

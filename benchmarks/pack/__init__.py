"""A pack that checks and times the GPU targets on a machine without Taper."""

"""Solving the paths of a survey that has few labels or none. `solving.py` is the place to start."""

"""Simulated smears and optics, for the demo, practice, tests and training."""

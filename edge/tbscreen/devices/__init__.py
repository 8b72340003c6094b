"""Cameras, stages and light: real, replayed and simulated."""

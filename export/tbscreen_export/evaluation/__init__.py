"""Measuring a bundle, per bacillus and per slide."""

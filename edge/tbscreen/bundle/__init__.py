"""Signed model bundles, and the built-in ones."""

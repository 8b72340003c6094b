"""Registers, indicators and exchange formats, as pure functions of records."""

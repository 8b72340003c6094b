"""The touchscreen pages."""

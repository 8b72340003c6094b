"""The workstation tool: train, calibrate, evaluate and bundle models."""

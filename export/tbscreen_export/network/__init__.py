"""The convolutional detector: training with PyTorch, and export to ONNX."""

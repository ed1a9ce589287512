"""Hands the dense parts of a program to ONNX Runtime or, through it, to TensorRT. It needs the `onnx` extra."""

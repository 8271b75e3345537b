"""The files that let an ONNX export run without ernie-ft: predict.py, its requirements and its README."""

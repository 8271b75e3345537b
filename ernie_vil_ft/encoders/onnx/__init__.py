"""ONNX: writing the towers as graphs, quantizing them, and running them."""

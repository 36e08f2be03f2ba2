"""Random graphs, compared between compiled code, the evaluator and ONNX Runtime."""

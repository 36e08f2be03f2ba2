"""Compares kiln with ONNX Runtime on trained models and real inputs."""

"""The speed suite's exporters, and the rules for ONNX's node tests."""

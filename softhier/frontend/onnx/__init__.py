"""Reads ONNX models into SDFGs. This package needs the extra `onnx`, so it is imported only for a model."""

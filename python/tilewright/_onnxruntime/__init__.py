"""Stands in for the onnxruntime package, under the libraries that import it."""

"""Seeded ONNX graphs with ONNX Runtime's results. `python tests/numeric/random_graphs --help` runs many."""

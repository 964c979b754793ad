"""Seeded ONNX graphs with their results. `python tests/numeric/random_graphs --help` runs many."""

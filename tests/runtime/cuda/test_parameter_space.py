"""A CUDA kernel's arguments and tensor maps together must fit the 4096 bytes that a launch can carry."""

import numpy as np
from harness import Graph


def with_scalars(text, count):
    """The dump of one kernel that has no scalars, with that many added."""
    parameters = "".join(f", %unused{i}: index" for i in range(count))
    text = text.replace(") kernel attributes", f"{parameters}) kernel attributes")
    return text.replace("scalars = []", f"scalars = {[1] * count}")


def test_tensor_maps_count_against_the_limit(cpu_compiler, tmp_path):
    g = Graph()
    g.output(g.op("MatMul", *(g.input(name, [128, 128], np.float16) for name in "ab")))
    target = ("--target", "cuda:sm_90a")
    cpu_compiler.compile(g, *target, "--dump-ir", tmp_path / "dumps")
    text, edited = max((tmp_path / "dumps").glob("*.mlir")).read_text(), tmp_path / "edited.mlir"
    assert text.count("tw.tensor_map") == 3  # the operands and the result
    edited.write_text(with_scalars(text, 461))
    cpu_compiler.compile(edited, *target)
    edited.write_text(with_scalars(text, 462))
    assert "takes 465 tensors and sizes, over CUDA's limit of 464" in cpu_compiler.error(edited, *target)

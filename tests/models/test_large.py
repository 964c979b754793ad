"""Sizes past 32 bits: a model's weights in bytes, and a tensor's elements."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from harness import BUILD, Graph, Module, small_integers

pytestmark = pytest.mark.full
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_memory_of(*arguments):
    """Through a fresh Python, since a child of this process would start out with this process's own peak."""
    command = [sys.executable, "-c", MEASURE, BUILD / "bin" / "tilewright", *arguments]
    return 1024 * int(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1]
    )


def external_matrix(name, shape, offset):
    place = {"location": "weights", "offset": str(offset), "length": str(4 * shape[0] * shape[1])}
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.extend(onnx.StringStringEntryProto(key=k, value=v) for k, v in place.items())
    return tensor


@pytest.mark.parametrize(("count", "depth", "columns"), [(33, 4096, 4096), (1, 4100, 1 << 17)])
def test_over_2_gb_of_weights_compile_within_twice_their_size(cpu_compiler, tmp_path, count, depth, columns):
    """The file is sparse: each matrix has values in three rows, and the last of all lies past 2 GB."""
    g, size, x = Graph(), 4 * depth * columns, small_integers(2, depth)
    g.given(x, name="x")
    rows = [0, depth // 2, depth - 1]
    with (tmp_path / "weights").open("wb") as file:
        for index in range(count):
            values = small_integers(len(rows), columns, seed=index)
            for row, line in zip(rows, values, strict=True):
                file.seek(index * size + 4 * row * columns)
                file.write(line.tobytes())
            g.initializers.append(external_matrix(f"w{index}", (depth, columns), index * size))
            g.expect(g.op("MatMul", "x", f"w{index}"), x[:, rows] @ values)
    (tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())

    module = Module(tmp_path / "model.twm", cpu_compiler.device)
    peak = peak_memory_of("compile", tmp_path / "model.onnx", "-o", module.path, "--no-cache")
    assert count * size > 2**31
    assert peak < 2 * count * size
    module.check(g.feeds, g.expected)
    module.path.unlink()


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
def test_a_tensor_of_over_2_to_the_31_elements(cpu_compiler, is_dynamic):
    """The sums of two vectors are stored, since several kernels read them: by rows, columns and lookups."""
    height, width = 33001, 65600
    generator = np.random.default_rng(0)
    left, top = (generator.integers(0, 100, shape, np.uint8) for shape in ((height, 1), (width,)))
    places = np.concatenate(
        [generator.integers(0, height * width, 64), [2**31 - 1, 2**31, height * width - 1]]
    )
    g = Graph()
    shapes = (["height", 1], ["width"]) if is_dynamic else (None, None)
    sums = g.op("Add", g.given(left, shapes[0]), g.given(top, shapes[1]))
    g.expect(g.op("ReduceMax", sums, [1]), left + top.max())
    g.expect(g.op("Slice", sums, [-1], [width], [1]), left + top[-1])
    g.expect(g.op("Slice", sums, [-2], [height], [0]), left[-2:] + top)
    picked = g.op("Gather", g.op("Reshape", sums, [-1]), g.given(places))
    g.expect(picked, left[places // width, 0] + top[places % width])
    flags = ("--disable-pass", "fuse-producers", "--disable-pass", "fuse-elementwise")
    module = cpu_compiler.check(g, flags=flags)
    assert is_dynamic or module.descriptor()["targets"][0]["arena_bytes"] > 2**31

"""Runs the kernels of any CPU variant, whether or not this processor has its instructions."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from harness import Compiler, Module, assert_matches
from harness.toolchain import built_program, host_variants, run
from onnx import helper


def encode_tensor(array):
    header = [helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape]
    return np.array(header, np.int64).tobytes() + array.tobytes()


def decode_tensor(stream):
    element, rank = np.frombuffer(stream.read(16), np.int64)
    dtype, shape = helper.tensor_dtype_to_np_dtype(element), np.frombuffer(stream.read(8 * rank), np.int64)
    return np.frombuffer(stream.read(dtype.itemsize * shape.prod()), dtype).reshape(shape)


@dataclass
class VariantRuns:
    """Each method compiles a graph, and returns a function from its feeds to its outputs by name."""

    compiler: Compiler
    arm_runner: Callable

    def emulated(self, graph, variant, *flags):
        """The variant's tiles and products, in plain instructions."""
        if host_variants()[0] == "cpu:sse2":
            pytest.skip("the kernels need FMA, which this processor lacks")
        folder = self.compiler.folder
        source, module = folder / "emulated.onnx", Module(folder / "emulated.twm", self.compiler.device)
        source.write_bytes(graph.model().SerializeToString())
        command = built_program("tilewright-emulated-variant")
        run(command, "compile", source, "-o", module.path, "--target", variant, "--no-cache", *flags)
        return module.run

    def under_qemu(self, graph, variant, *flags):
        command, module = self.arm_runner(), self.compiler.compile(graph, "--target", variant, *flags)

        def run_module(feeds):
            inputs = b"".join(encode_tensor(np.asarray(feeds[declared.name])) for declared in graph.inputs)
            outputs = io.BytesIO(
                run(*command, module.path, len(graph.outputs), input=inputs, text=False).stdout
            )
            return {name: decode_tensor(outputs) for name in graph.outputs}

        return run_module

    def best_way(self, graph, variant, *flags):
        if host_variants((variant,)):
            return self.compiler.compile(graph, "--target", variant, *flags).run
        return (self.under_qemu if "neon" in variant else self.emulated)(graph, variant, *flags)


def check(graph, run_module, runs=({},), **tolerance):
    for given in runs:
        feeds = graph.feeds | given
        actual, expected = run_module(feeds), graph.reference(feeds)
        for name in graph.outputs:
            assert_matches(actual[name], expected[name], name, **tolerance)

"""Times `tilewright compile` with the cache in each of its states, beside hashing and writing alone."""

import argparse
import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from bindings import COMMAND
from models import fetch
from worker import time_ms


def change_last_layer(source: Path, changed: Path) -> None:
    """Gives the last product with a constant operand a Tanh, and that operand other values."""
    model = onnx.load(source)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    products = ("Gemm", "MatMul", "Conv")
    position, last = [
        (position, node)
        for position, node in enumerate(model.graph.node)
        if node.op_type in products and node.input[1] in weights
    ][-1]
    weight = weights[last.input[1]]
    weight.CopyFrom(
        onnx.numpy_helper.from_array(np.negative(onnx.numpy_helper.to_array(weight)), weight.name)
    )
    result, last.output[0] = last.output[0], "before_tanh"
    model.graph.node.insert(position + 1, onnx.helper.make_node("Tanh", ["before_tanh"], [result]))
    onnx.save(model, changed, save_as_external_data=True, location=f"{changed.name}.data")


class Trial:
    def __init__(self, model: Path, folder: Path, rounds: int) -> None:
        self.model, self.folder, self.rounds = model, folder, rounds
        self.cache, self.output = folder / "tilewright", folder / "out.twm"

    def compile(self, model: Path, *flags: str) -> None:
        command = [str(COMMAND), "compile", str(model), "-o", str(self.output), *flags]
        environment = os.environ | {"XDG_CACHE_HOME": str(self.folder), "TILEWRIGHT_CACHE_SIZE": "100G"}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

    def entries(self) -> set[Path]:
        return set(self.cache.glob("*/*"))

    def measure(self, label: str, action: Callable[[], object], counts_kernels: bool = True) -> None:
        """Each round starts from the cache as it is now, and with no output."""
        before, seconds, kernels = self.entries(), [], 0
        for _ in range(self.rounds):
            self.output.unlink(missing_ok=True)
            seconds.append(time_ms(action) / 1e3)
            added = self.entries() - before
            kernels = sum(path.parent.name == "kernels" for path in added)
            for path in added:
                path.unlink()
        print(f"| {self.model.stem} | {label} | {min(seconds):.2f} | {kernels if counts_kernels else ''} |")

    def hash_and_write(self, module: bytes) -> None:
        xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
        for path in self.model.parent.glob(f"{self.model.name}*"):
            data = np.memmap(path, mode="r")
            xxh3(ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.size))
        self.output.write_bytes(module)

    def run(self) -> None:
        changed, both = self.folder / "changed.onnx", ("--target", "cpu,cuda")
        change_last_layer(self.model, changed)
        self.measure("`--no-cache`", lambda: self.compile(self.model, "--no-cache"), False)
        self.measure("empty cache", lambda: self.compile(self.model))
        self.measure("`cpu,cuda`, empty cache", lambda: self.compile(self.model, *both))
        self.compile(self.model)
        module = self.output.read_bytes()
        self.measure("full hit", lambda: self.compile(self.model))
        self.measure(
            "only hashing the model and writing the module", lambda: self.hash_and_write(module), False
        )
        self.measure("`cpu,cuda` after `cpu`", lambda: self.compile(self.model, *both))
        shutil.rmtree(self.cache)
        self.compile(self.model, "--target", "cpu:native")
        self.measure(
            "last layer changed, `cpu:native`", lambda: self.compile(changed, "--target", "cpu:native")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="resnet50,bert", help="names from models.py, between commas")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the best of this many")
    arguments = parser.parse_args()
    print("| Model | Case | Seconds | Kernels compiled |\n|---|---|---|---|")
    for name in arguments.models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            Trial(fetch(name), Path(folder), arguments.rounds).run()


if __name__ == "__main__":
    main()

"""seeds.py CORPUS [FOLDER...] fills a folder per fuzzer with small files that the tests use or generate.

Each FOLDER is searched for more, such as those that pytest leaves under --basetemp.
"""

import hashlib
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

TESTS = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(TESTS), str(TESTS / "numeric"), str(TESTS / "midend" / "mlir")]

from harness import coordinates, tilewright  # noqa: E402
from random_graphs.generator import generate  # noqa: E402
from random_programs import MemrefProgram, TensorProgram  # noqa: E402

MAX_BYTES = 1 << 15
READERS = {".onnx": "onnx", ".mlir": "ir", ".twm": "module", ".json": "tuning"}
READERS |= {".npy": "tensor", ".npz": "tensor", ".pb": "tensor"}


def write_node_cases(folder):
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        for case in collect_testcases():
            onnx.save(case.model, folder / f"{case.name}.onnx")


def write_models(folder):
    for seed in range(40):
        onnx.save(generate(seed).model(), folder / f"random{seed}.onnx")
    for model in sorted((TESTS / "runtime").glob("*.mlir")):
        for target in ("cpu:native", "cuda:sm_80", "opencl"):
            stem = folder / f"{model.stem}-{target.partition(':')[0]}"
            tilewright("compile", model, "-o", f"{stem}.twm", "--target", target, "--no-cache")
        tilewright("compile", model, "-o", f"{stem}.twm", "--target", "opencl", "--dump-ir", stem)


def write_programs(folder):
    for seed in range(20):
        for kind in (TensorProgram, MemrefProgram):
            (folder / f"{kind.__name__}{seed}.mlir").write_text(kind(seed).write()[0])


def write_tensors(folder):
    for i, dtype in enumerate(["<f2", ">f4", "<f8", "?", "u1", ">i2", "<i4", "<u8"]):
        array = coordinates(*[2, 3, 1][: i % 4], dtype=dtype)
        np.save(folder / f"{i}.npy", array.T)
        (np.savez if i % 2 else np.savez_compressed)(folder / f"{i}.npz", x=array, y=array.T)
        array = array.astype(array.dtype.newbyteorder("="))
        onnx.save_tensor(onnx.numpy_helper.from_array(array, "x"), folder / f"raw{i}.pb")
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        onnx.save_tensor(
            onnx.helper.make_tensor("x", element, array.shape, array.ravel()), folder / f"{i}.pb"
        )


def write_tuning(folder):
    entry = {"target": "cpu:avx2", "precision": "f32", "shape": "linear f32 rows=? columns=8 depth=8"}
    entry |= {"schedule": {"block_depth": 256, "winograd": 4}, "speedup": 1.5}
    (folder / "tuning.json").write_text(json.dumps({"format_version": 1, "kernels": [entry]}))


def add(corpus, path):
    if path.suffix not in READERS or not path.is_file() or path.stat().st_size > MAX_BYTES:
        return
    data = path.read_bytes()
    is_dialect = path.suffix == ".mlir" and re.search(rb'= "?(tosa|stablehlo|chlo)\.', data)
    folder = corpus / ("dialect" if is_dialect else READERS[path.suffix])
    folder.mkdir(parents=True, exist_ok=True)
    for part in re.split(rb"\n// (?:-----|case .*)\n", data) if path.suffix == ".mlir" else [data]:
        (folder / hashlib.sha1(part).hexdigest()).write_bytes(part)


def main(corpus, *folders):
    with tempfile.TemporaryDirectory() as made:
        for write in (write_node_cases, write_models, write_programs, write_tensors, write_tuning):
            write(Path(made))
        for path in (x for folder in (made, TESTS, *folders) for x in Path(folder).rglob("*")):
            add(Path(corpus), path)


if __name__ == "__main__":
    main(*sys.argv[1:])

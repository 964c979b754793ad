"""What compile, run, bench, inspect and devices print and write."""

import json
import re

import numpy as np
import pytest
from harness import Graph, coordinates, normal, small_integers, tilewright


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    g = Graph()
    rows = g.op("Gather", small_integers(2, 16), g.input("ids", ["batch", "seq"], np.int64))
    g.output(g.op("Relu", g.op("MatMul", rows, small_integers(16, 8), name="project"), name="y"))
    (folder / "m.onnx").write_bytes(g.model().SerializeToString())
    flags = ["--target", "cpu:native,cuda:sm_80,opencl", "--dim", "seq=1..64"]
    (folder / "summary").write_text(
        tilewright("compile", folder / "m.onnx", "-o", folder / "m.twm", *flags).stdout
    )
    return folder


def bench(model, *flags):
    return json.loads(tilewright("bench", model, "--device", "cpu", "--runs", 3, "--json", *flags).stdout)


def test_compile_and_inspect_summarize_the_module(built):
    summary = (built / "summary").read_text().splitlines()[1:]
    inspected = tilewright("inspect", built / "m.twm").stdout.splitlines()[1:]
    assert inspected == [*summary, "  meta   graph_name: test"]
    assert "  input  ids: int64 [batch, seq]" in summary
    assert "  dim    seq: 1..64" in summary
    figures = r"\d+ kernels? in \d+ dispatch(es)?, \d+ \w+ of weights, .*arena.*"
    assert any(re.fullmatch(f"  target cuda:sm_80: f32, {figures}", line) for line in summary)


def test_inspect_extracts_each_target(built, tmp_path):
    descriptor = json.loads(
        tilewright("inspect", built / "m.twm", "--json", "--extract", tmp_path / "code").stdout
    )
    assert descriptor["inputs"] == [{"name": "ids", "dtype": "int64", "shape": ["batch", "seq"]}]
    files = {path.suffix: path.read_bytes() for path in sorted((tmp_path / "code").iterdir())}
    assert sorted(files) == [".cl", ".o", ".ptx", ".spv"]
    assert files[".o"].startswith(b"\x7fELF")
    assert b".target sm_" in files[".ptx"]
    assert b"\0" not in files[".ptx"]
    assert files[".spv"].startswith(b"\x03\x02\x23\x07")


@pytest.mark.parametrize(
    ("flags", "shape"),
    [([], [1, 64]), (["--dim", "seq=7"], [1, 7]), (["--shape", "i*=3,?"], [3, 64])],
)
def test_bench_makes_valid_inputs(built, flags, shape):
    result = bench(built / "m.twm", *flags)
    assert (result["shapes"], result["runs"], result["device"]) == ({"ids": shape}, 3, "cpu")
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"]


@pytest.mark.parametrize("flags", [["--dim", "sequence=7"], ["--dim", "seq=65"], ["--shape", "ids=1,2,3"]])
def test_bench_refuses_sizes_that_do_not_fit(built, flags):
    assert re.search(
        "seq|ids", tilewright("bench", built / "m.twm", "--device", "cpu", *flags, status=1).stderr
    )


def test_a_decoders_mask_covers_its_cache_and_its_new_tokens(tmp_path):
    g = Graph()
    mask = g.input("attention_mask", ["batch", "past + 1"])
    new = g.op("Unsqueeze", g.input("tokens", ["batch", "length"]), [1, 3])
    keys = g.op("Concat", g.input("past_key", ["batch", 1, "past", 1]), new, axis=2)
    g.output(g.op("Mul", g.op("Squeeze", keys, [1, 3]), mask, name="masked"))
    model = tmp_path / "m.onnx"
    model.write_bytes(g.model().SerializeToString())
    assert bench(model)["shapes"]["attention_mask"] == [1, 224 + 128]
    assert bench(model, "--dim", "past=7", "--dim", "length=2")["shapes"]["attention_mask"] == [1, 9]


@pytest.mark.parametrize("command", ["bench", "verify", "tune"])
def test_a_failure_on_made_up_inputs_says_so(tmp_path, command):
    g = Graph()
    g.output(g.op("Gather", small_integers(2, 4), g.op("Add", g.input("ids", ["n"], np.int64), 5)))
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString())
    flags = ["-o", tmp_path / "tuning.json"] if command == "tune" else []
    result = tilewright(command, tmp_path / "m.onnx", "--device", "cpu", *flags, status=1)
    assert re.search("index out of range.*made up.*--input", result.stderr)


def test_verify_names_an_input_of_the_wrong_shape(built, tmp_path):
    np.save(tmp_path / "ids.npy", np.zeros(3, np.int64))
    flags = ["--device", "cpu", "--input", tmp_path / "ids.npy"]
    assert "'ids' has rank 1" in tilewright("verify", built / "m.onnx", *flags, status=1).stderr


def test_a_profile_names_the_nodes(built):
    profile = bench(built / "m.onnx", "--profile", "--dim", "seq=5")["profile"]
    assert [entry["gflops"] > 0 for entry in profile if "project" in entry["nodes"]] == [True]
    table = tilewright("bench", built / "m.twm", "--device", "cpu", "--runs", 1, "--profile").stdout
    assert re.search(r"GFLOP/s +GB/s.*project.*median", table, re.DOTALL)


def test_a_profile_is_grouped_by_op_and_sorted(cpu_compiler):
    g = Graph()
    x = g.input("x", [1, 8, 20, 20])
    for layer in range(4):
        x = g.op("Relu", g.op("Conv", x, normal(8, 8, 1, 1, seed=layer), name=f"layer{layer}"))
        x = g.op("Softmax", x)
    g.output(x)
    path = cpu_compiler.compile(g).path
    profile = bench(path, "--profile")["profile"]
    assert [entry["op"] for entry in profile if "layer" in entry["nodes"]] == ["Conv"] * 4
    flags = ["--device", "cpu", "--runs", 1, "--profile"]
    _, ops, slowest, _ = tilewright("bench", path, *flags, "--top", 3).stdout.split("\n\n")
    assert re.search(r"^ +4( +[\d.]+){4}  Conv$", ops, re.MULTILINE)
    assert re.search(rf"^ +{len(profile)} +[\d.]+ +100.0 .* in all$", ops, re.MULTILINE)
    *rows, rest = slowest.splitlines()[1:]
    times = [float(row.split()[1]) for row in rows]
    assert len(times) == 3
    assert times == sorted(times, reverse=True)
    assert rest.endswith(f"the other {len(profile) - 3}, which --top {len(profile)} shows")
    assert "--top shortens" in tilewright("bench", path, "--top", 3, status=2).stderr


def test_run_compiles_a_source_and_summarizes_the_outputs(tmp_path):
    g = Graph()
    g.output(g.op("Mul", g.input("x", ["n"]), g.input("scale", []), name="y"))
    (tmp_path / "M.ONNX").write_bytes(g.model().SerializeToString())
    np.save(tmp_path / "x.npy", coordinates(10))
    np.save(tmp_path / "scale.npy", np.float32(2))
    flags = ["--input", f"x={tmp_path}/x.npy", "--const", f"scale={tmp_path}/scale.npy"]
    result = tilewright("run", tmp_path / "M.ONNX", *flags, environment={"TILEWRIGHT_DEVICE": "cuda:99,cpu"})
    assert result.stdout.splitlines() == [
        "y: float32 [10]",
        "  2, 4, 6, 8, 10, 12, 14, 16, ...",
        "  min 2, mean 11, max 20 at element 9",
    ]
    assert "skipped cuda:99" in result.stderr
    assert "device: cpu" in result.stderr


def test_devices_accounts_for_every_kind():
    listing = tilewright("devices").stdout
    assert re.match(r"cpu .*--target cpu:\w+", listing)
    for kind in ["cuda", "opencl"]:
        assert re.search(rf"^(unavailable: )?{kind}", listing, re.MULTILINE)

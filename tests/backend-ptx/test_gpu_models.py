"""Pretrained models: their results on the simulator, and their registers as ptxas allocates them."""

import re
import shutil
import subprocess
from itertools import product

import models
import numpy as np
import pytest
from cuda_simulator import read_counts
from harness import Compiler, Device, Graph, contrib, tilewright
from harness.windows import windowed_attention

pytestmark = pytest.mark.full

ENGINES = [(target, precision) for target in ("cuda:sm_75", "cuda:sm_80") for precision in ("f32", "f16")]
ENGINES.append(("cuda:sm_90a", "f16"))
CARDS = {
    "cuda:sm_75": ["sm_75"],
    "cuda:sm_80": ["sm_80", "sm_86", "sm_89", "sm_120"],
    "cuda:sm_90a": ["sm_90a"],
}
every_engine = pytest.mark.parametrize(("target", "precision"), ENGINES)


def fetch(name):
    try:
        return models.fetch(name)
    except models.UnavailableError as error:
        pytest.skip(str(error))


@every_engine
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_model_matches_onnx_runtime(compiler_for, tmp_path, name, target, precision):
    onnxruntime = pytest.importorskip("onnxruntime")
    path, feeds = fetch(name), models.example_inputs(name, batch=2 if name == "minilm" else 1, length=77)
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    counts = tmp_path / "counts.jsonl"
    (actual,) = (
        compiler_for(target, CUDA_SIM_COUNTS=str(counts))
        .compile(path, "--precision", precision)
        .run(feeds)
        .values()
    )
    error = models.relative_error(actual, expected)
    print(f"{name} on {target} in {precision}: relative error {error:.1e}")
    assert error <= {"f32": 1e-4, "f16": 5e-3}[precision]
    if target == "cuda:sm_90a" and counts.exists():
        launches = read_counts(counts)
        plain = [each for each in launches if each["tensor_core_instructions"] > each["warpgroup_products"]]
        # Only the classifier, whose single row is streamed through mma.sync.
        assert [each["kernel"].split("_")[-1] for each in plain] == ["row"] * (name == "resnet18")
        mapped = [each["tensor_copies"] > 0 for each in launches if each["warpgroup_products"]]
        assert sum(mapped) >= {"minilm": len(mapped), "resnet18": 16}[name]


def check_register_trades(code, report):
    """Consumers wait for ever if they ask for more than the launch holds, which ptxas decides."""
    used = dict(re.findall(r"properties for (\w+)\n.*\n.*Used (\d+) registers", report))
    for entry in code.split(".entry ")[1:]:
        kept = dict(re.findall(r"setmaxnreg\.(dec|inc)\S+ (\d+);", entry))
        if kept:
            name, threads = entry.split("(")[0], int(re.search(r"\.reqntid (\d+)", entry)[1])
            wanted = 128 * int(kept["dec"]) + (threads - 128) * int(kept["inc"])
            assert wanted <= threads * int(used[name]), name


def assert_no_spills(folder, model, target, *flags):
    """On each kind of card that runs the target's code."""
    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
    if not ptxas:
        pytest.skip("ptxas is not installed")
    folder.mkdir()
    module = Compiler(Device("cuda", target), folder).compile(model, *flags)
    tilewright("inspect", module.path, "--extract", folder / "code")
    module.path.unlink()
    spills = {}
    for ptx, card in product((folder / "code").glob("*.ptx"), CARDS[target]):
        command = [ptxas, "-v", "-arch", card, ptx, "-o", ptx.with_suffix(".cubin")]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "Performance Loss" not in report  # as where wgmma is serialized
        check_register_trades(ptx.read_text(), report)
        sizes = re.findall(r"properties for (\w+)\s+\d+ bytes stack frame, (\d+) bytes spill stores", report)
        spills |= {(kernel, card): size for kernel, size in sizes}
    assert spills
    assert {kernel: size for kernel, size in spills.items() if size != "0"} == {}


@every_engine
@pytest.mark.parametrize("name", ["resnet50", "minilm", "bert", "gpt2", "vit"])
def test_no_kernel_spills(tmp_path, name, target, precision):
    assert_no_spills(tmp_path / "module", fetch(name), target, "--precision", precision)


@pytest.mark.parametrize("name", ["ResNet-50", "BERT-base", "ViT-B/16", "GPT-2"])
def test_no_kernel_of_the_benchmark_spills(tmp_path, name):
    pytest.importorskip("torch")
    worker = pytest.importorskip("gpu_worker")
    model = worker.export(worker.build(name, [1], tiny=False), tmp_path, has_dynamic_batch=True)
    batches = [(), ("--dim", "batch=1"), ("--dim", "batch=32")]
    for number, (target, flags) in enumerate(product(["cuda:sm_80", "cuda:sm_90a"], batches)):
        assert_no_spills(tmp_path / f"module{number}", model, target, "--precision", "f16", *flags)


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@pytest.mark.parametrize("width", [64, 128])
def test_no_kernel_of_a_decoders_attention_spills(tmp_path, target, width):
    g = Graph()
    packed = g.input("x", ["batch", "new", 48 * width], np.float16)
    pasts = [g.input(name, ["batch", 8, "past", width], np.float16) for name in "kv"]
    tables = [g.input(name, [4096, width // 2], np.float16) for name in ("cosines", "sines")]
    operands = (
        packed,
        None,
        None,
        *pasts,
        g.input("lasts", ["batch"], np.int32),
        g.input("total", [], np.int32),
        *tables,
    )
    sizes = {"num_heads": 32, "kv_num_heads": 8, "do_rotary": 1}
    g.output(*contrib(g, "GroupQueryAttention", *operands, **sizes, outputs=3))
    assert_no_spills(tmp_path / "module", g.model(), target, "--precision", "f16")


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@pytest.mark.parametrize("width", [64, 128])
def test_a_window_and_valid_lengths_spill_nothing(tmp_path, target, width):
    model = windowed_attention(500, 32, 8, width, dtype=np.float16).model()
    assert_no_spills(tmp_path / "module", model, target)


@pytest.mark.parametrize("kind", [bool, np.float16])
@pytest.mark.parametrize("width", [64, 128])
def test_a_mask_with_a_line_for_each_query_spills_nothing(tmp_path, kind, width):
    g = Graph(23)
    query = g.input("q", ["batch", 32, "rows", width], np.float16)
    shared = [g.input(name, ["batch", 8, "keys", width], np.float16) for name in "kv"]
    g.output(g.op("Attention", query, *shared, g.input("mask", ["batch", 1, "rows", "keys"], kind)))
    assert_no_spills(tmp_path / "module", g.model(), "cuda:sm_90a")

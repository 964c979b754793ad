"""Tuning files, `tune` and `bench --ablate`."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest
from harness import BUILD, Graph, assert_matches, normal, tilewright
from test_plugins import MISCOMPILE, build

EMPTY = {"format_version": 1, "kernels": []}
SLOW = {"tile_rows": 2, "block_depth": 1, "block_rows": 1, "block_columns": 1}


def network():
    """Two convolutions, attention and a linear layer."""
    g = Graph()
    x = g.op("Conv", g.given(normal(1, 4, 7, 8), name="x"), normal(32, 4, 1, 1) / 2)
    y = g.op("Conv", x, normal(42, 32, 3, 3) / 17, pads=[1, 1, 1, 1])
    rows = g.op("Reshape", g.op("Relu", y), [2, 21, 56])
    scores = g.op("MatMul", rows, g.op("Transpose", rows, perm=[0, 2, 1]))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Mul", scores, 0.1)), rows)
    g.output(g.op("Add", g.op("MatMul", mixed, normal(56, 70) / 8), normal(70), name="y"))
    return g


def write(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(network().model().SerializeToString())
    return tmp_path / "model.onnx"


def entries(model, target, schedule, precision="f32"):
    """The same schedule for every shape, as a dump names them."""
    folder = model.with_name(f"dump-{target}")
    flags = ["--tuning", write(model.with_name("empty.json"), EMPTY), "--dump-ir", folder, "--target", target]
    tilewright("compile", model, "-o", model.with_suffix(".twm"), "--precision", precision, *flags)
    found = []
    for dump in sorted(folder.rglob("*apply-tuning*")):
        text = dump.read_text()
        variant = text.split('tw.target = "')[1].split('"')[0]
        shapes = [piece.split('"')[0] for piece in text.split('tuned_as = "')[1:]]
        found += [
            {"target": variant, "precision": precision, "shape": s, "schedule": schedule} for s in shapes
        ]
    assert {entry["shape"].split()[0] for entry in found} == {"conv3x3", "attention", "linear"}
    return found


SCHEDULES = [
    SLOW | {"winograd": 2, "tile_columns": 1, "split_k": 3, "stages": 2},
    {
        "winograd": 4,
        "tile_rows": 64,
        "tile_columns": 64,
        "block_depth": 4096,
        "stages": 8,
        "block_rows": 1024,
    },
    {"winograd": 1, "tile_rows": 5, "block_depth": 24, "block_columns": 17, "split_k": 64, "stages": 3},
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=["least", "most", "odd"])
def test_any_schedule_changes_the_code_and_not_the_result(compiler, model, schedule):
    kernels = entries(model, compiler.device.target, schedule)
    tuning = write(model.with_name("tuning.json"), EMPTY | {"kernels": kernels})
    tuned = compiler.check(network(), flags=("--tuning", tuning), atol=1e-4)
    untuned = compiler.compile(network(), "--tuning", model.with_name("empty.json"))
    assert tuned.path.read_bytes() != untuned.path.read_bytes()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("schedule", SCHEDULES, ids=["least", "most", "odd"])
def test_any_schedule_suits_the_matrix_instructions(compiler, model, schedule):
    kernels = entries(model, "cuda", schedule, "f16")
    tuning = write(model.with_name("tuning.json"), EMPTY | {"kernels": kernels})
    compiler.check(network(), flags=("--tuning", tuning, "--precision", "f16"), rtol=1e-2, atol=1e-2)


def test_an_entry_is_for_one_target_and_precision(cpu_compiler, model):
    kernels = entries(model, "cpu:native", SLOW)
    others = [k | {"target": "cuda:sm_80"} for k in kernels] + [k | {"precision": "f16"} for k in kernels]
    tuning = write(model.with_name("tuning.json"), EMPTY | {"kernels": others})
    modules = [
        cpu_compiler.compile(model, "--tuning", path) for path in (tuning, model.with_name("empty.json"))
    ]
    assert modules[0].path.read_bytes() == modules[1].path.read_bytes()


def test_the_summary_counts_the_entries_that_apply(model):
    kernels = entries(model, "cpu:native", SLOW)
    stray = [kernels[0] | {"precision": "f16"}, kernels[0] | {"shape": "linear f32 rows=? columns=1 depth=1"}]
    for listed, words in (kernels + stray, "4 of 6 entries apply\n"), (stray, "0 of 2 entries apply; give"):
        tuning = write(model.with_name("tuning.json"), EMPTY | {"kernels": listed})
        flags = ["-o", model.with_suffix(".twm"), "--target", "cpu:native", "--tuning", tuning]
        summary = tilewright("compile", model, *flags).stdout
        assert words in summary
        assert [line.strip() for line in summary.splitlines() if "matches" in line] == [
            f"no kernel matches '{each['shape']}' for {each['target']} in {each['precision']}"
            for each in stray
        ]


def test_the_cache_sees_a_changed_tuning_file(model):
    tuning, module = model.with_name("tuning.json"), model.with_name("cached.twm")
    built = []
    for kernels in ([], entries(model, "cpu:native", SLOW)):
        write(tuning, EMPTY | {"kernels": kernels})
        tilewright("compile", model, "-o", module, "--target", "cpu:native", "--tuning", tuning)
        built.append(module.read_bytes())
    assert built[0] != built[1]


def test_a_file_from_windows_is_read(cpu_compiler, model):
    content = EMPTY | {"kernels": entries(model, "cpu:native", SLOW), "comment": "ignored"}
    plain, other = write(model.with_name("plain.json"), content), model.with_name("other.JSON")
    other.write_bytes(b"\xef\xbb\xbf" + json.dumps(content, indent=2).replace("\n", "\r\n").encode())
    modules = [cpu_compiler.compile(model, "--tuning", path) for path in (plain, other)]
    assert modules[0].path.read_bytes() == modules[1].path.read_bytes()


def with_schedule(schedule):
    return json.dumps(
        EMPTY | {"kernels": [{"target": "t", "precision": "f32", "shape": "s", "schedule": schedule}]}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "bad.json:1: this is not valid JSON"),
        ('{\n"format_version": 1,\n"kernels": [,]}', "bad.json:3: this is not valid JSON"),
        ("[]", "it must hold a JSON object"),
        ('{"kernels": []}', "needs a 'format_version'"),
        ('{"format_version": 7, "kernels": []}', "format version 7, and this release reads up to 1"),
        ('{"format_version": 1, "kernels": [3]}', "kernel 1: it needs a string 'target'"),
        (with_schedule({"block_dept": 8}), "did you mean 'block_depth'?"),
        (with_schedule({"stages": 1}), "'stages' must be a whole number from 2 to 8"),
        (with_schedule({"stages": "3"}), "'stages' must be a whole number"),
    ],
)
def test_a_bad_file_is_refused(cpu_compiler, model, content, message):
    model.with_name("bad.json").write_text(content)
    assert message in cpu_compiler.error(model, "--tuning", model.with_name("bad.json"))


def tune(model, *flags, **options):
    """It ends when the candidates do, however slow the machine."""
    output = model.with_name("tuned.json")
    result = tilewright("tune", model, "-o", output, "--threads", "1", "--budget", "9999", *flags, **options)
    return result, json.loads(output.read_text())["kernels"] if output.exists() else None


def test_tune_leaves_a_bad_schedule_and_keeps_other_entries(cpu_compiler, model):
    other = {"target": "cuda:sm_80", "precision": "f16", "shape": "linear", "schedule": {"stages": 3}}
    start = write(
        model.with_name("start.json"), EMPTY | {"kernels": [*entries(model, "cpu:native", SLOW), other]}
    )
    lists = write(model.with_name("lists.json"), {"block_depth": [64], "winograd": [1]})
    result, kernels = tune(model, "--device", "cpu", "--tuning", start, "--candidates", lists)
    assert "of 4 shapes improved" in result.stdout
    assert kernels[-1] == other
    assert all(set(kernel["schedule"]) <= {"block_depth", "winograd"} for kernel in kernels[:-1])
    cpu_compiler.check(network(), flags=("--tuning", model.with_name("tuned.json")), atol=1e-4)


def test_a_schedule_that_gives_wrong_results_is_rejected(model):
    only_when_tuned = """int64_t depth = 0;
      if (!ir->get_int(ir->parent(op), "block_depth", &depth) || depth != 32) return NULL;"""
    plugin = build(model.parent, AFTER='"apply-tuning"', BODY=only_when_tuned + MISCOMPILE)
    lists = write(model.with_name("lists.json"), {"block_depth": [32]})
    result, kernels = tune(model, "--device", "cpu", "--candidates", lists, "--load-pass-plugin", plugin)
    assert "1 rejected" in result.stdout
    assert not [kernel for kernel in kernels if "columns=70" in kernel["shape"]]


def test_tune_overwrites_only_json(model):
    weights = model.with_name("model.onnx.data")
    weights.write_bytes(bytes(range(256)))
    for path in (model, weights):
        assert "would overwrite" in tilewright("tune", model, "-o", path, status=2).stderr
    assert weights.read_bytes() == bytes(range(256))


def test_an_interrupt_keeps_what_was_found(cpu_compiler, model):
    output = model.with_name("tuned.json")
    command = [BUILD / "bin/tilewright", "tune", model, "-o", output, "--device", "cpu", "--budget", "9999"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while not output.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "interrupted: " in process.communicate()[0]
    assert process.returncode == 0
    cpu_compiler.check(network(), flags=("--tuning", output), atol=1e-4)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_tune_refuses_the_simulator(device, model):
    if not device.is_simulated:
        pytest.skip("a real card is here")
    result, kernels = tune(model, "--device", "cuda", environment=device.environment, status=1)
    assert "is a simulator" in result.stderr
    assert kernels is None


def test_ablation_switches_off_each_optional_pass(model):
    fusion = "fuse-epilogues,fuse-producers,fuse-attention"
    flags = ["--device", "cpu", "--runs", "1", "--ablate", "--ablate-together", fusion]
    rows = {
        r["without"]: r for r in json.loads(tilewright("bench", model, "--json", *flags).stdout)["ablations"]
    }
    listed = tilewright("opt", "--list-passes").stdout.splitlines()
    assert set(rows) == {"", fusion} | {
        line.split()[0].lstrip("-") for line in listed if "(optional)" in line
    }
    assert rows[fusion]["dispatches"] > rows["fuse-attention"]["dispatches"] > rows[""]["dispatches"]
    assert rows["plan-memory"]["arena_bytes"] >= rows[""]["arena_bytes"] > 0
    assert rows["pad-shared-memory"]["same_module"]
    assert not rows["vectorize"]["same_module"]


def test_ablation_names_a_pass_that_does_not_exist(model):
    result = tilewright(
        "bench", model, "--runs", "1", "--device", "cpu", "--ablate-together", "vectorise", status=1
    )
    assert "did you mean 'vectorize'" in result.stderr


def test_without_a_memory_plan_no_buffer_is_shared(cpu_compiler):
    g = Graph()
    x, weights = g.given(normal(16, 16)), [normal(16, 16, seed=i) / 4 for i in range(6)]
    expected = g.feeds[x]
    for weight in weights:
        x, expected = g.op("MatMul", x, weight), expected @ weight
    g.output(x)
    sizes = []
    for flags in ((), ("--disable-pass", "plan-memory")):
        module = cpu_compiler.compile(g, *flags)
        assert_matches(module.run(g.feeds)[x], expected.astype(np.float32))
        sizes.append(module.descriptor()["targets"][0]["arena_bytes"])
    assert sizes == [2 * 1024, 5 * 1024]


def test_tune_says_when_there_is_nothing_to_try(model):
    flags = ["--device", "cpu", "-o", model.with_name("out.json")]
    for_a_gpu = write(model.with_name("lists.json"), {"stages": [2]})
    assert "no candidate applies" in tilewright("tune", model, *flags, "--candidates", for_a_gpu).stdout
    g = Graph()
    g.output(g.op("Relu", g.input("x", ["rows", 4])))
    model.write_bytes(g.model().SerializeToString())
    result = tilewright("tune", model, *flags)
    assert "no matrix product" in result.stdout
    assert "input x: float32 [1, 4]" in result.stderr
    assert json.loads(model.with_name("out.json").read_text()) == EMPTY

"""tw.verify, tw.profile and tw.tune return what the command prints."""

import json
import subprocess

import numpy as np
import pytest
import tilewright as tw
from harness import ROOT, Graph, normal, tilewright
from harness.endless import save_endless

ON_CPU = {"device": "cpu", "threads": 1}
X, FIRST, SECOND = normal(8, 32), normal(32, 32, seed=1), normal(32, 16, seed=2)
Y = (X @ FIRST + 1) @ SECOND


@pytest.fixture
def model(tmp_path):
    g = Graph()
    hidden = g.op("Add", g.op("MatMul", g.input("x", ["rows", 32]), FIRST, name="first"), 1.0, name="bias")
    g.output(g.op("MatMul", hidden, SECOND, name="y"))
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString())
    return tmp_path / "m.onnx"


@pytest.fixture
def miscompile(tmp_path):
    macros = ['-DAFTER="import"', '-DNODE="bias"', '-DOP="arith.addf"', "-DFACTOR=1.25"]
    source, plugin = ROOT / "tests" / "tools" / "miscompile.c", tmp_path / "miscompile.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", ROOT / "include", *macros, source, "-o", plugin], check=True
    )
    return plugin


def test_a_right_model_passes(model):
    found = tw.verify(model.read_bytes(), inputs={"x": X.T.copy().T}, kernels=True, **ON_CPU)
    assert found.keys() == tw.Verification.__annotations__.keys()
    assert (found["passed"], found["departure"], found["faulty_passes"]) == (True, None, [])
    assert found["outputs"]["y"]["elements"] == Y.size
    assert found["outputs"]["y"]["error"] < found["tolerance"] == 2e-4
    assert {each["result_of"] for each in found["kernels"]} >= {"bias", "y"}


def test_the_kernel_and_the_pass_at_fault_are_those_that_the_command_names(model, miscompile, capfd):
    found = tw.verify(model, plugins=miscompile, **ON_CPU)
    assert capfd.readouterr() == ("", "")
    assert (found["passed"], found["is_miscompiled"], found["faulty_passes"]) == (False, True, ["miscompile"])
    kernel = found["departure"]
    assert (kernel["result_of"], kernel["comparison"]["verdict"]) == ("bias", "wrong")
    printed = tilewright(
        "verify", model, "--device", "cpu", "--load-pass-plugin", miscompile, status=1
    ).stdout
    assert f"is {kernel['kernel']}, in dispatch {kernel['dispatch']}." in printed
    assert f"WRONG: {found['outputs']['y']['wrong']} of 16 elements" in printed


def test_wrong_expectations_are_told_apart_from_a_miscompile(model):
    tw.compile(model, model.with_name("other.twm"), targets="cpu:native")
    assert tw.verify(model.with_name("other.twm"), inputs={"x": X}, expected={"y": Y}, **ON_CPU)["passed"]
    found = tw.verify(
        model.with_name("other.twm"), source=model, inputs={"x": X}, expected={"y": 2 * Y}, **ON_CPU
    )
    assert (found["passed"], found["is_miscompiled"]) == (False, False)


def test_overflows_come_with_their_patterns(model):
    found = tw.verify(model, inputs={"x": X * 1e6}, precision="f16", **ON_CPU)
    assert [(each["product"], each["operand"]) for each in found["overflows"]] == [
        ("first", "x"),
        ("y", "bias"),
    ]
    assert found["keep_f32"] == ["first", "y"]


def test_a_profile_serves_the_report(model, tmp_path):
    module = tmp_path / "m.twm"
    tw.compile(model, module, targets="cpu:native")
    timed = tw.profile(module, dims={"rows": 5}, runs=3, trace=tmp_path / "trace.json", **ON_CPU)
    assert timed.keys() == tw.Profile.__annotations__.keys()
    assert (timed["runs"], timed["shapes"], timed["device"]) == (3, {"x": [5, 32]}, "cpu")
    assert any("first" in each["nodes"] for each in timed["profile"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(each["name"] == "run" for each in events) == 3
    (tmp_path / "profile.json").write_text(json.dumps(timed))
    tilewright("inspect", module, "--report", tmp_path / "r.html", "--profile", tmp_path / "profile.json")


def test_tune_writes_what_it_returns(model, tmp_path):
    lists, output = tmp_path / "lists.json", tmp_path / "tuning.json"
    lists.write_text('{"block_depth": [16]}')
    tuned = tw.tune(model, output, candidates=lists, budget=9999, inputs={"x": X}, **ON_CPU)
    assert tuned.keys() == tw.Tuning.__annotations__.keys()
    assert (len(tuned["shapes"]), tuned["tried"], tuned["rejected"]) == (2, 2, 0)
    written = {each["shape"]: each["schedule"] for each in json.loads(output.read_text())["kernels"]}
    assert written == {each["shape"]: each["schedule"] for each in tuned["shapes"] if each["schedule"]}


def test_bad_arguments_are_refused(model):
    module = model.with_name("other.twm")
    tw.compile(model, module, targets="cpu:native")
    for call, message in [
        (lambda: tw.verify(model, inputs={"z": X}, **ON_CPU), "no input 'z'"),
        (lambda: tw.verify(model, inputs={"x": X.astype(np.int8)}, **ON_CPU), "must be float32"),
        (lambda: tw.verify(model, inputs={"x": np.ones([1] * 13, np.float32)}), "rank of 'x'"),
        (lambda: tw.verify(model, expected={"z": Y}, **ON_CPU), "no output 'z'"),
        (lambda: tw.verify(model, tolerance=-1), "tolerance"),
        (lambda: tw.verify(module), "nothing to compare with"),
        (lambda: tw.profile(module, precision="f16"), "takes no 'precision'"),
        (lambda: tw.profile(model, runs=0), "at least 1"),
        (lambda: tw.profile(model, trace=model), "would overwrite"),
        (lambda: tw.tune(model, model), "would overwrite"),
        (lambda: tw.tune(module, model.with_name("t.json")), "tune its source"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()
    with pytest.raises(TypeError, match="precission"):
        tw.profile(model, precission="f16")


def test_control_c_ends_each_of_them(python, tmp_path):
    code = """
        import faulthandler, os, signal, sys, threading
        import numpy as np, pytest, tilewright as tw
        from harness.endless import FOREVER

        faulthandler.dump_traceback_later(120, exit=True)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for tool, arguments in (tw.verify, []), (tw.profile, []), (tw.tune, ["tuning.json"]):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
                tool(sys.argv[1], *arguments, inputs={"arg0": np.array(FOREVER)}, device="cpu", threads=1)
        assert tw.verify(sys.argv[1], inputs={"arg0": np.array(3)}, device="cpu")["passed"]
    """
    python(save_endless(tmp_path, "while loop"), code=code)

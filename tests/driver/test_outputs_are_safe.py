"""A compilation that fails or is killed costs no file, and one that succeeds disturbs no reader."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from harness import BUILD, Graph, coordinates, tilewright

COMMAND = BUILD / "bin" / "tilewright"
X = coordinates(2, 64)
OUTPUTS = {"m.twm": ["m.twm"], "libm.so": ["libm.h", "libm.json", "libm.so"]}


def save_model(path, scale=1, **options):
    g = Graph()
    g.output(g.op("MatMul", g.input("x", [2, 64]), scale * np.eye(64, 512, dtype=np.float32), name="y"))
    onnx.save(g.model(), path, **options)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=OUTPUTS)
def job(request, tmp_path):
    """The arguments of a compilation, and the folder of old files that it is to replace."""
    folder = tmp_path / "out"
    folder.mkdir()
    for name in OUTPUTS[request.param]:
        (folder / name).write_bytes(b"old")
    model = save_model(tmp_path / "m.onnx")
    return ["compile", model, "-o", folder / request.param, "--target", "opencl", "--no-cache"], folder


def inject(tmp_path, fault, arguments):
    """Runs the command with one system call changed."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    command = ["strace", "-qq", "-o", tmp_path / "calls", "-e", f"inject={fault}", COMMAND, *arguments]
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if "ptrace" in result.stderr.lower():
        pytest.skip("processes cannot be traced here")
    return result


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_any_write_may_be_the_last(job, tmp_path, fault):
    arguments, folder = job
    old, failures = contents(folder), 0
    while True:
        result = inject(tmp_path, f"write:{fault}:when={failures + 1}", arguments)
        now = contents(folder)
        if any(now[name] != b"old" for name in old):
            break
        if fault == "error=ENOSPC":
            assert (result.returncode, now) == (1, old)
            assert "No space left on device" in result.stderr
        else:
            assert result.returncode == -signal.SIGKILL
            assert now == old or not has_unnamed_files(folder)
        failures += 1
    assert failures > 5
    tilewright(*arguments)
    assert {name: now[name] for name in old} == {name: (folder / name).read_bytes() for name in old}


@pytest.mark.parametrize("call", ["fdatasync", "?rename,?renameat,?renameat2"])
def test_a_disk_that_is_found_full_at_the_end(job, tmp_path, call):
    arguments, folder = job
    old = contents(folder)
    for nth in range(1, len(old) + 1 if call == "fdatasync" else 2):
        assert inject(tmp_path, f"{call}:error=ENOSPC:when={nth}", arguments).returncode == 1
        assert contents(folder) == old


def test_a_cache_that_cannot_be_written_fails_nothing(tmp_path):
    """The limit on a file's size does not hold for a pipe."""
    model = save_model(tmp_path / "m.onnx")
    command = [COMMAND, "compile", model, "-o", tmp_path / "pipe", "--target", "cpu:native"]
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(
        command,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        piped = (tmp_path / "pipe").read_bytes()
        errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    tilewright("compile", model, "-o", tmp_path / "m.twm", "--target", "cpu:native")
    assert piped == (tmp_path / "m.twm").read_bytes()


def test_an_output_never_replaces_what_the_compilation_reads(tmp_path):
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    model = save_model(tmp_path / "m.onnx", **external)
    (tmp_path / "libm.json").write_text('{"format_version": 1, "kernels": []}')
    (tmp_path / "link").symlink_to("weights")
    old = contents(tmp_path)
    for output in ("weights", "link", "libm.json", "libm.so"):
        flags = "--target", "opencl", "--tuning", tmp_path / "libm.json"
        assert (
            "would replace" in tilewright("compile", model, "-o", tmp_path / output, *flags, status=1).stderr
        )
        assert contents(tmp_path) == old


def test_a_process_keeps_the_module_that_it_opened(tmp_path):
    """Weights are read from the mapped file on every run."""
    tw = pytest.importorskip("tilewright")
    module = tmp_path / "m.twm"
    sessions = []
    for scale in (1, 2, 3):
        tilewright("compile", save_model(tmp_path / "m.onnx", scale), "-o", module, "--target", "cpu:native")
        sessions.append(tw.InferenceSession(module, device="cpu"))
    module.unlink()
    for scale, session in enumerate(sessions, 1):
        np.testing.assert_array_equal(session.run(None, {"x": X})[0][:, :64], scale * X)


def test_a_process_keeps_the_library_that_it_loaded(tmp_path):
    library = tmp_path / "libm.so"
    tilewright("compile", save_model(tmp_path / "m.onnx"), "-o", library, "--target", "cpu:native")
    describe = ctypes.CDLL(str(library)).model_descriptor
    describe.restype = ctypes.c_char_p
    tilewright("compile", tmp_path / "m.onnx", "-o", library, "--target", "opencl")
    assert b'"cpu:' in describe()


def test_a_damaged_library_runs_nothing(tmp_path):
    library = tmp_path / "libm.so"
    tilewright("compile", save_model(tmp_path / "m.onnx"), "-o", library, "--target", "cpu:native")
    damaged = bytearray(library.read_bytes())
    damaged[-50_000] ^= 1
    library.write_bytes(damaged)
    loaded = ctypes.CDLL(str(library))
    loaded.model_error.restype = ctypes.c_char_p
    assert loaded.model_infer(None, 0, None, 0) != 0
    assert b"checksum of a weight" in loaded.model_error()

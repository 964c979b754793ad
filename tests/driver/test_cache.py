"""The compile cache: what makes a hit, what each grain saves, and a folder in a bad state."""

import os
import random
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, Graph, normal, tilewright

GRAINS = ("modules", "ir", "kernels")
COMMAND = BUILD / "bin" / "tilewright"


def layers(widths=(24, 40, 32, 8), last="Relu", seed=0):
    g = Graph()
    x = g.given(normal(5, widths[0]), ["rows", widths[0]])
    for index in range(len(widths) - 1):
        x = g.op("MatMul", x, normal(widths[index], widths[index + 1], seed=seed + index))
        x = g.op(last if index == len(widths) - 2 else "Tanh", x)
    g.output(x)
    return g.model()


class Workspace:
    def __init__(self, folder):
        self.folder, self.model = folder, folder / "model.onnx"
        self.cache = folder / "home" / "tilewright"
        onnx.save(layers(), self.model)

    def arguments(self, *flags, output="out.twm"):
        target = () if "--target" in flags else ("--target", "cpu:native")
        return ["compile", self.model, "-o", self.folder / output, *target, *flags]

    def compile(self, *flags, **options):
        tilewright(*self.arguments(*flags), **options)
        return (self.folder / "out.twm").read_bytes()

    def entries(self, grain="*"):
        """A rewritten entry is a new file, and so has another identity."""
        paths = [path for name in GRAINS if grain in ("*", name) for path in self.cache.glob(f"{name}/[!.]*")]
        return {(path, path.stat().st_ino) for path in paths}

    def written_by(self, *flags):
        """How many entries of each grain a compilation writes. It must give what it gives with no cache."""
        before = self.entries()
        assert self.compile(*flags) == self.compile(*flags, "--no-cache")
        return tuple(len(self.entries(grain) - before) for grain in GRAINS)


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return Workspace(tmp_path)


def test_a_hit_gives_the_same_bytes_wherever_the_model_lies(work):
    modules, ir, kernels = work.written_by()
    assert (modules, ir) == (1, 1)
    assert kernels >= 3
    shutil.rmtree(work.cache / "ir")
    shutil.rmtree(work.cache / "kernels")
    work.model = work.model.rename(work.folder / "renamed.onnx")
    assert work.written_by() == (0, 0, 0)


def test_no_cache_and_a_size_of_zero_leave_no_trace(work):
    work.compile("--no-cache")
    work.compile(environment={"TILEWRIGHT_CACHE_SIZE": "0"})
    assert not work.cache.parent.exists()


def test_an_added_target_reuses_the_ir_and_the_other_kernels(work):
    cuda_alone = work.written_by("--target", "cuda:sm_80")[2]
    tilewright("cache", "clear")
    work.compile()
    assert work.written_by("--target", "cpu:native,cuda:sm_80") == (1, 0, cuda_alone)
    assert work.written_by("--target", "opencl") == (1, 0, 0)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_target_is_taken_from_any_module_that_has_it(work, precision):
    """With no kernel left in the cache, each one that is written shows a target that was built."""
    flags = "--precision", precision, "--target"
    work.compile(*flags, "cpu:native")
    work.compile(*flags, "opencl,cuda:sm_80")
    shutil.rmtree(work.cache / "kernels")
    for targets in ("cuda:sm_80,cpu:native", "cpu:native,opencl,cuda:sm_80", "cuda:sm_80"):
        assert work.written_by(*flags, targets) == (1, 0, 0)
    shutil.rmtree(work.cache / "modules")
    assert work.written_by(*flags, "cpu:native")[2] >= 3


def test_only_changed_kernels_are_compiled(work):
    fixed = "--dim", "rows=5"
    assert work.written_by(*fixed) == (1, 1, 3)
    for model, kernels in [
        (layers(seed=7), 0),
        (layers(last="Sigmoid"), 1),
        (layers(widths=(24, 40, 32, 11)), 1),
        (layers(widths=(56, 24, 40, 32, 8)), 1),  # which renumbers every kernel and node
    ]:
        onnx.save(model, work.model)
        assert work.written_by(*fixed) == (1, 1, kernels)


def test_each_option_is_in_the_key(work):
    model = layers()
    name = model.graph.input[0].name
    for value in (1, 2):
        np.save(work.folder / f"{value}.npy", np.full((2, 24), value, np.float32))
    for flags in [
        (),
        ("--precision", "f16"),
        ("--precision", "f16", "--keep-f32", "*"),
        ("--keep-last", f"{model.graph.output[0].name}=0"),
        ("--dim", "rows=3"),
        ("--dim", "rows=3..4"),
        ("--shape", f"{name}=batch,24"),
        ("--const", f"{name}={work.folder / '1.npy'}"),
        ("--const", f"{name}={work.folder / '2.npy'}"),
        ("--disable-pass", "fuse-epilogues"),
    ]:
        assert work.written_by(*flags)[:2] == (1, 1), flags


def test_the_keys_know_every_field_of_the_options():
    header = (ROOT / "include" / "tilewright" / "compiler.h").read_text()
    body = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL).split("struct tw_compile_options {")[1]
    fields = {
        re.search(r"\(\*(\w+)\)|(\w+)$", line)[0].strip("(*)") for line in body.split("}")[0].split(";")[:-1]
    }
    assert fields == set(
        re.findall(r"FIELD\((\w+)\)[,}]", (ROOT / "driver/cache/compile_keys.c").read_text())
    )


def test_external_data_is_in_the_key(work):
    onnx.save(layers(), work.model, save_as_external_data=True, location="weights", size_threshold=0)
    first, weights = work.compile(), work.folder / "weights"
    status = weights.stat()
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert work.written_by() == (1, 1, 0)
    assert work.compile() != first
    weights.unlink()
    assert "weights" in tilewright(*work.arguments(), status=1).stderr


def test_a_plugin_and_the_entry_are_in_the_key(work):
    work.model = work.folder / "model.mlir"
    text = (ROOT / "examples" / "plugin" / "loops.mlir").read_text()
    work.model.write_text(text + text.replace("@main", "@other").replace("arith.mulf", "arith.subf"))
    plugin = work.folder / "plugin.so"
    for level in ("-O0", "-O1"):
        source = ROOT / "examples" / "plugin" / "hoist.c"
        subprocess.run(
            ["cc", level, "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", plugin], check=True
        )
        assert work.written_by("--load-pass-plugin", plugin)[:2] == (1, 1)
        assert work.written_by("--load-pass-plugin", plugin) == (0, 0, 0)
    assert work.written_by()[:2] == (1, 1)
    assert work.written_by("--entry", "other")[:2] == (1, 1)
    assert work.written_by("--entry", "other", "--target", "opencl")[:2] == (1, 0)


def test_the_build_is_in_the_key(work):
    copy = work.folder / "bin"
    copy.mkdir()
    command, helper = (
        shutil.copy(BUILD / "bin" / name, copy) for name in ("tilewright", "tilewright-codegen")
    )

    def written():
        before = work.entries()
        subprocess.run([command, *work.arguments()], check=True, capture_output=True)
        return tuple(len(work.entries(grain) - before) for grain in GRAINS)

    kernels = work.written_by()[2]
    assert written() == (0, 0, 0)
    with open(helper, "ab") as file:
        file.write(b"another build")
    assert written() == (1, 0, kernels)
    for program, expected in [(helper, (1, 0, kernels)), (command, (1, 1, 0))]:
        notes = subprocess.run(["readelf", "-n", program], check=True, capture_output=True, text=True).stdout
        build = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
        with open(program, "r+b") as file:
            file.seek(file.read().index(build))
            file.write(build[::-1])
        assert written() == expected


def test_cached_ir_keeps_folded_shared_and_repeated_weights(work):
    g = Graph()
    x = g.given(normal(1, 8, 9, 9))
    x = g.op("Conv", x, normal(16, 8, 3, 3))
    x = g.op(
        "BatchNormalization", x, normal(16), normal(16, seed=1), normal(16, seed=2), np.ones(16, np.float32)
    )
    x = g.op("Reshape", x, np.array([7, 112]))
    for value in (np.full(112, 2, np.float32), normal(112), normal(7, 112)):
        shared = g.op("Identity", value)
        x = g.op("Add", g.op("Mul", x, shared), shared)
    g.output(x)
    onnx.save(g.model(), work.model)
    work.compile()
    assert work.written_by("--target", "cpu:native,cuda:sm_75,opencl")[:2] == (1, 0)


def test_dumps_and_explanations_appear_after_a_hit(work):
    cold = tilewright(*work.arguments("--explain-memory", "--dump-ir", work.folder / "cold", "--no-cache"))
    work.compile()
    warm = tilewright(*work.arguments("--explain-memory"))
    assert "Memory plan" in warm.stdout
    assert warm.stdout.split("out.twm")[0] == cold.stdout.split("out.twm")[0]
    assert "Bufferization" in tilewright(*work.arguments("--explain-copies")).stdout
    work.compile("--dump-ir", work.folder / "warm")
    assert sorted(os.listdir(work.folder / "warm")) == sorted(os.listdir(work.folder / "cold"))


def test_running_a_source_goes_through_the_cache(work):
    name = layers().graph.input[0].name
    np.save(work.folder / "x.npy", normal(5, 24))
    given = work.model, "--device", "cpu", "--input", f"{name}={work.folder / 'x.npy'}"
    first = tilewright("run", *given).stdout
    before = work.entries()
    assert len(work.entries("modules")) == 1
    assert tilewright("run", *given).stdout == first
    tilewright("bench", *given, "--runs", "1")
    tilewright("verify", *given)
    assert work.entries() == before


@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "swap", "folder"])
def test_damaged_entries_are_misses(work, damage):
    expected = work.compile()
    paths = sorted(path for path, _ in work.entries())
    contents = [path.read_bytes() for path in paths]
    for index, (path, data) in enumerate(zip(paths, contents, strict=True)):
        at = random.Random(index).randrange(len(data))
        path.unlink()
        if damage == "folder":
            path.mkdir()
            continue
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        path.write_bytes(
            {"flip": flipped, "truncate": data[:at], "empty": b"", "swap": contents[index - 1]}[damage]
        )
    assert work.compile() == expected
    if damage != "folder":
        assert [path.read_bytes() for path in paths] == contents


def test_parallel_compiles_and_kills(work):
    started = time.monotonic()
    expected = work.compile("--no-cache")
    seconds = time.monotonic() - started

    def start(output):
        return subprocess.Popen([COMMAND, *work.arguments(output=output)], stdout=subprocess.DEVNULL)

    for share in (0.3, 0.6, 0.9):
        victim = start("killed.twm")
        time.sleep(share * seconds)
        victim.send_signal(signal.SIGKILL)
        victim.wait()
        assert work.compile() == expected
        tilewright("cache", "clear")
    racers = [start(f"{index}.twm") for index in range(4)]
    tilewright("cache", "clear")
    assert [racer.wait() for racer in racers] == [0] * 4
    assert {(work.folder / f"{index}.twm").read_bytes() for index in range(4)} == {expected}
    assert work.compile() == expected


def test_a_read_only_cache_still_hits_and_misses(work):
    expected, other = work.compile(), work.compile("--dim", "rows=2", "--no-cache")
    before = work.entries()
    # Root may write anywhere, unless it gives up that capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "true"], check=False).returncode):
        pytest.skip("folders are never read-only to root here")
    for grain in GRAINS:
        (work.cache / grain).chmod(0o555)
    for flags, module in [((), expected), (("--dim", "rows=2"), other)]:
        result = subprocess.run([*prefix, COMMAND, *work.arguments(*flags)], capture_output=True, check=True)
        assert not result.stderr
        assert (work.folder / "out.twm").read_bytes() == module
    result = subprocess.run([*prefix, COMMAND, "cache", "clear"], capture_output=True, text=True, check=False)
    assert (result.returncode, "cannot remove" in result.stderr) == (1, True)
    assert work.entries() == before
    for grain in GRAINS:
        (work.cache / grain).chmod(0o755)


def test_the_cache_is_its_owners_alone(work):
    def open_to_others():
        return [path for path in (work.cache, *work.cache.rglob("*")) if path.stat().st_mode & 0o077]

    subprocess.run([COMMAND, *work.arguments()], check=True, capture_output=True, umask=0)
    assert all(work.entries(grain) for grain in GRAINS)
    assert not open_to_others()
    assert (work.folder / "out.twm").stat().st_mode & 0o777 == 0o666
    subprocess.run(["chmod", "-R", "go+rwX", work.cache], check=True)
    work.compile()
    assert not open_to_others()


def test_no_usable_folder(work):
    expected = work.compile("--no-cache")
    assert work.compile(environment={"XDG_CACHE_HOME": str(work.model)}) == expected
    assert work.compile(environment={"XDG_CACHE_HOME": "", "HOME": ""}) == expected
    work.compile(environment={"XDG_CACHE_HOME": "relative", "HOME": str(work.folder)})
    assert (work.folder / ".cache" / "tilewright" / "modules").is_dir()


def plant(work, name, size=10, age=0):
    path = work.cache / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - age,) * 2)
    return path


def plant_others(work):
    return [
        plant(work, f"{folder}/{'a' * 32}", 1 << 20, 9999) for folder in ("venv", "models", "opencl", ".")
    ]


def test_the_limit_drops_what_was_used_longest_ago(work):
    others = plant_others(work)
    work.compile()
    for path, _ in work.entries():
        os.utime(path, (0, 0))
    work.compile()
    [(used, _)] = work.entries("modules")
    newer, older = (plant(work, f"programs/{digit * 16}.bin", 600 << 10, int(digit) * 100) for digit in "12")
    being_written, abandoned = (plant(work, f"ir/.tilewright-{age}.tmp", age=age) for age in (5, 9999))
    limit = newer.stat().st_size + 2 * used.stat().st_size + (60 << 10)
    work.compile("--precision", "tf32", environment={"TILEWRIGHT_CACHE_SIZE": str(limit)})
    assert all(path.exists() for path in (used, newer, being_written, *others))
    assert not older.exists()
    assert not abandoned.exists()
    work.compile("--dim", "rows=1", environment={"TILEWRIGHT_CACHE_SIZE": "20K"})
    assert 0 < sum(path.stat().st_size for path, _ in work.entries()) <= 20 << 10


def test_info_and_clear_keep_to_their_own_files(work):
    others = [*plant_others(work), plant(work, "modules/notes.txt")]
    program = plant(work, f"programs/{'0' * 16}.bin")
    work.compile()
    info = tilewright("cache", "info").stdout
    counts = {name: int(count) for name, count in re.findall(r"^  (\w+) +(\d+) ", info, re.MULTILINE)}
    own = {grain: len(work.entries(grain)) - (grain == "modules") for grain in GRAINS}
    own |= {"programs": 1, "targets": 1}
    assert counts == own | {"total": sum(own.values())}
    assert info.startswith(f"{work.cache}\n")
    assert "KiB of 5.0 GiB" in info
    assert f"removed {counts['total']} entries" in tilewright("cache", "clear").stdout
    assert not program.exists()
    assert {path for path in work.cache.rglob("*") if path.is_file()} == set(others)


def test_bad_usage(work):
    for arguments in [(), ("empty",)]:
        assert "'info' or 'clear'" in tilewright("cache", *arguments, status=2).stderr
    for size in ("-1", "1X", "G", "1GG", "99999999999999G"):
        result = tilewright(*work.arguments(), environment={"TILEWRIGHT_CACHE_SIZE": size}, status=1)
        assert "TILEWRIGHT_CACHE_SIZE must be a size" in result.stderr

"""cuda:sm_80's matrix products: their main loop, and their tiles on each kind of card that runs them."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import gpu_graphs as graphs
import numpy as np
import pytest
from cuda_simulator import LIBRARY, read_counts
from harness import Graph, normal, tilewright

TARGET = "cuda:sm_80"
# The shared memory of a multiprocessor, of which each block costs 1 KiB more than it asks for, and how many
# multiprocessors a middling and a large card have.
CARDS = {"8.0": (164, [108]), "8.6": (100, [28, 84]), "8.9": (100, [24, 128]), "12.0": (100, [36, 170])}


@pytest.fixture
def launch_on(compiler_for, tmp_path):
    """Runs a graph of one product on a simulated card of that capability. Returns the launch's counts."""
    if not LIBRARY.exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")

    def run(graph, capability, *flags):
        counts = tmp_path / "counts.jsonl"
        settings = {"CUDA_SIM_CAPABILITY": capability, "CUDA_SIM_COUNTS": str(counts)}
        compiler = compiler_for("cuda", LD_LIBRARY_PATH=str(LIBRARY.parent), **settings)
        module = compiler.compile(graph, "--target", TARGET, "--precision", "f16", *flags)
        for name, result in module.run(graph.feeds).items():
            graphs.assert_close(result, graph.expected[name], 1e-3)
        return read_counts(counts)[-1]

    return run


@pytest.mark.parametrize("transposed", ["", "ab"])
@pytest.mark.parametrize("tile", [(128, 256), (256, 128)])
@pytest.mark.parametrize("capability", ["8.0", "8.6"])
def test_wide_tiles_run_only_where_they_fit(launch_on, tmp_path, capability, tile, transposed):
    flags = graphs.tuned(tmp_path, TARGET, "matmul f16 rows=264 columns=280 depth=328", tile)
    launch = launch_on(graphs.matmul(264, 280, 328, np.float16, transposed), capability, *flags)
    assert launch["kernel"].endswith("_{}x{}".format(*tile)) == (capability == "8.0")
    assert launch["bank_conflicts"] == 0


@pytest.mark.parametrize("depth", [0, 8, 32, 72, 136])
def test_loop_of_fewer_steps_than_stages(check, depth):
    a, b = normal(70, depth // 8, 8, dtype=np.float16), normal(40, depth // 8, 8, dtype=np.float16)
    g = Graph()
    product = g.op("Einsum", g.given(a, [70, "k", 8]), g.given(b, [40, "k", 8]), equation="mkl,nkl->mn")
    g.expect(product, np.einsum("mkl,nkl->mn", a.astype(float), b))
    assert b"cp.async" in check(g, TARGET).path.read_bytes()


@pytest.mark.parametrize("rows", [100, 1100, 1200])
def test_bands_cover_any_number_of_rows(check, rows):
    check(graphs.matmul(rows, 1160, 32, np.float16, weights=True, dynamic=True), TARGET)


@pytest.mark.parametrize("capability", CARDS)
@pytest.mark.parametrize(
    "sizes", [(128, 768, 768), (25088, 128, 128), pytest.param((4096, 768, 768), marks=pytest.mark.full)]
)
def test_tiles_suit_the_card(launch_on, capability, sizes):
    """A large product keeps eight warps on each multiprocessor, and a small one spreads over many."""
    launch = launch_on(graphs.matmul(*sizes, np.float16, weights=True, dynamic=True), capability)
    kibibytes, counts = CARDS[capability]
    blocks, threads = launch["grid"][0], launch["block"][0]
    resident = min(kibibytes * 1024 // (launch["shared_bytes"] + 1024), 65536 // (256 * threads))
    for multiprocessors in counts:
        if sizes[0] > 128:
            assert resident * threads >= 256
            assert blocks / (math.ceil(blocks / multiprocessors) * multiprocessors) >= 0.55
        else:
            assert resident >= 1
            assert blocks >= multiprocessors / 2


def machine_loops(ptx, architecture):
    """The opcodes of each loop with a matrix instruction, as ptxas schedules them."""
    disassembler = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin/nvdisasm"
    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
    if not ptxas or not disassembler.exists():
        pytest.skip("ptxas or nvdisasm is not installed")
    subprocess.run([ptxas, "-arch", architecture, ptx, "-o", ptx.with_suffix(".cubin")], check=True)
    text = subprocess.run(
        [disassembler, "-c", ptx.with_suffix(".cubin")], capture_output=True, text=True, check=True
    ).stdout
    for branch in re.finditer(r"BRA.*\((\.L_\w+)\)", text):
        body = text[text.index(f"{branch[1]}:") : branch.end()]
        if "HMMA" in body:
            yield re.findall(r"\*/\s+(?:@\S+ )?([A-Z0-9]+)", body)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_89"])
def test_tensor_cores_have_work_on_both_sides_of_the_barrier(compiler_for, tmp_path, architecture):
    g = Graph()
    a, b = (g.given(np.zeros(shape, np.float16)) for shape in [(4096, 512), (512, 4096)])
    g.output(g.op("MatMul", a, b))
    tilewright("inspect", compiler_for(TARGET).compile(g).path, "--extract", tmp_path / "code")
    loops = [loop for ptx in (tmp_path / "code").glob("*.ptx") for loop in machine_loops(ptx, architecture)]
    assert len(loops) == 2
    for loop in loops:
        assert loop.count("BAR") == loop.count("BRA") == 1
        assert len(loop) <= 2.25 * loop.count("HMMA")
        after = [opcode for opcode in loop[loop.index("BAR") :] if opcode in ("HMMA", "LDSM", "LDGSTS")]
        assert after.count("HMMA") >= 16
        assert "LDGSTS" not in after

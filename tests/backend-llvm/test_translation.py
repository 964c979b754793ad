"""Kernels written by hand, given straight to the backends."""

import ctypes
import mmap
import re
from pathlib import Path

import numpy as np
import pytest
from harness import coordinates, normal, small_integers
from harness.toolchain import CPU_VARIANTS, assemble, built_program, disassemble, require_host, run

KERNELS = Path(__file__).with_name("kernels")

KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)


def emit(target, source, folder):
    """Each kernel's offset and shared bytes."""
    lines = run(built_program("emit-kernels"), target, source, folder).stdout.splitlines()
    return {name: (int(offset), int(shared)) for name, _, offset, shared in map(str.split, lines)}


def address_of(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


@pytest.fixture(scope="module", params=CPU_VARIANTS)
def launch(request, tmp_path_factory):
    require_host(request.param)
    folder = tmp_path_factory.mktemp("image")
    kernels = emit(request.param, KERNELS / "cpu.mlir", folder)
    with (folder / "0").open("rb") as file:
        image = mmap.mmap(
            file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        )

    def launch_kernel(name, *arguments, grid=1):
        offset, shared_bytes = kernels[name]
        words = np.array([x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments], np.uint64)
        scratch = mmap.mmap(-1, shared_bytes + 64)
        for workgroup in range(grid):
            KERNEL(address_of(image) + offset)(words.ctypes.data, workgroup, address_of(scratch))
        assert not any(scratch[shared_bytes:])

    return launch_kernel


def test_a_selected_maximum_keeps_nan(launch):
    x, y = normal(64), np.empty(64, np.float32)
    x[5] = np.nan
    launch("relu", x, y, grid=8)
    np.testing.assert_array_equal(y, np.maximum(x, 0))


def test_a_product_is_rounded_before_it_is_added(launch):
    x, y = np.array([1 + 2**-12, 1 + 2**-12, -1], np.float32), np.empty(1, np.float32)
    launch("multiply_then_add", x, y)
    assert y[0] == 2**-11


@pytest.mark.parametrize("count", [0, 3, 8])
def test_inactive_lanes_are_left_alone(launch, count):
    x, y = coordinates(8), np.zeros(8, np.float32)
    launch("masked_tail", x, y, count)
    np.testing.assert_array_equal(y, np.where(np.arange(8) < count, x + 0.5, 0))


def test_halves_move_as_bits_and_truths_as_bytes(launch):
    signalling_nans, y = coordinates(16, dtype=np.uint16) + 0x7F80, np.zeros(16, np.uint16)
    ids, keep, dropped = (
        np.array([9, 2, 15, 0], np.int32),
        np.array([1, 0, 1, 1], bool),
        np.full(4, 7, np.uint8),
    )
    launch("gather_scatter", signalling_nans, ids, keep, y, dropped)
    np.testing.assert_array_equal(y, np.where(np.isin(np.arange(16), ids[keep]), signalling_nans, 0))
    assert dropped.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("count", [0, 1, 100])
def test_loops_branches_and_allocations(launch, count):
    x, y = small_integers(100), np.full(1, np.nan, np.float32)
    launch("sum_positive", x, y, count)
    assert y[0] == np.maximum(x[:count], 0).sum()


def test_a_shuffle_of_two_lengths(launch):
    y = np.zeros(4, np.int32)
    launch("shuffle", coordinates(6, dtype=np.int32), y)
    assert y.tolist() == [6, 2, 3, 1]


def test_relu_is_one_instruction(tmp_path):
    emit("cpu:avx2", KERNELS / "cpu.mlir", tmp_path)
    names = [code.split()[0] for _, code in disassemble(tmp_path / "1")["relu.body"]]
    assert [name for name in names if re.search("max|cmp|blend", name)] == ["vmaxps"]


def test_a_call_to_a_library_is_refused(tmp_path):
    source = tmp_path / "fma.mlir"
    source.write_text((KERNELS / "cpu.mlir").read_text().replace("arith.addf %product,", "math.fma %a, %b,"))
    result = run(built_program("emit-kernels"), "cpu:sse2", source, tmp_path, status=1)
    assert "undefined symbol 'fmaf'" in result.stderr


def test_gpu_ops_become_their_instructions(tmp_path):
    kernels = emit("cuda:sm_80", KERNELS / "sm_80.mlir", tmp_path)
    assert kernels == {"halves": (0, 128 + 1024), "floats": (0, 0)}
    code = "".join((tmp_path / str(unit)).read_text() for unit in range(len(kernels)))
    patterns = [
        r"\.reqntid 32",
        r"\.minnctapersm 1",
        r"cp\.async\.cg\.shared\.global \[%r\d+\+0\], \[%rd\d+\+0\], 16;",
        r"cp\.async\.ca\.shared\.global \[%r\d+\+512\], \[%rd\d+\+512\], 8, %r\d+;",
        r"ldmatrix\.sync\.aligned\.m8n8\.x2\.trans.*\[%r\d+\+\d+\]",
        r"ld\.global\.nc\.v4",
        r"cvt\.rn\.f16x2\.f32",
        r"shfl\.sync\.bfly",
        r"max\.NaN\.f32",
        r"ex2\.approx\.f32",
        r"ex2\.approx\.ftz\.f32",
        r"cvt\.rna\.tf32",
        r"mul\.rn\.f32",
    ]
    assert [pattern for pattern in patterns if not re.search(pattern, code)] == []
    assert "mma" not in code[code.index("bra") : code.index(".entry floats")], (
        "an mma has sunk into the branch"
    )
    assemble(tmp_path / "0")

"""Programs in MLIR's own ops: their results, their refusals, and what `opt` makes of them."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import Graph, tilewright
from harness.mlir_tools import BUFFERIZE, arrays, count_buffers, mlir_opt, saved

SOURCE = (Path(__file__).parent / "programs.mlir").read_text()
CASES = dict(case.split("\n", 1) for case in SOURCE.split("// case ")[1:])
MLIR_CASES = [name for name in CASES if "spellings" not in name]
# By default MLIR cannot bufferize the first two. It lets the store in the last show in the older tensor.
NOT_COMPARABLE = (
    "while_loop_over_a_tensor",
    "a_new_tensor_in_each_iteration",
    "a_tensor_outlives_a_store_to_its_buffer",
)


@pytest.mark.parametrize("name", CASES)
def test_results(compiler, tmp_path, name):
    module = compiler.compile(saved(tmp_path, CASES[name]))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))
    for count in re.findall(r"// dispatches (\d+)", CASES[name]):
        assert module.dispatches() <= int(count)


@pytest.mark.parametrize("name", MLIR_CASES)
def test_opt_prints_the_program_that_it_reads_in_either_form(tmp_path, name):
    expected = mlir_opt(CASES[name]).replace(" {bufferization.writable = true}", "")
    for text in (CASES[name], mlir_opt(CASES[name], "--mlir-print-op-generic")):
        assert mlir_opt(tilewright("opt", saved(tmp_path, text)).stdout) == expected


@pytest.mark.parametrize("name", CASES)
def test_the_passes_of_opt_keep_the_results(cpu_compiler, tmp_path, name):
    flags = ["--linalg-fuse-elementwise-ops", "--one-shot-bufferize", "--convert-linalg-to-loops"]
    flags += ["--buffer-deallocation", "--affine-licm", "--canonicalize", "--cse"]
    printed = tilewright("opt", saved(tmp_path, CASES[name]), *flags).stdout
    module = cpu_compiler.compile(saved(tmp_path, printed))
    module.check(arrays(CASES[name], "input", "arg"), arrays(CASES[name], "output", "result"))


@pytest.mark.parametrize("name", CASES)
def test_mlir_reads_what_opt_prints(tmp_path, name):
    passes = [
        "--linalg-fuse-elementwise-ops",
        "--canonicalize",
        "--cse",
        "--buffer-deallocation",
        "--affine-licm",
    ]
    for flags in (
        [],
        ["--one-shot-bufferize"],
        [*passes[:1], BUFFERIZE, "--convert-linalg-to-loops", *passes[1:]],
        [BUFFERIZE, "--buffer-results-to-out-params", "--buffer-deallocation"],
    ):
        printed = tilewright("opt", saved(tmp_path, CASES[name]), *flags).stdout
        tilewright("opt", saved(tmp_path, printed))
        mlir_opt(printed)


@pytest.mark.parametrize("name", [name for name in MLIR_CASES if name not in NOT_COMPARABLE])
def test_no_more_buffers_than_mlir(tmp_path, name):
    text = mlir_opt(CASES[name], "--convert-elementwise-to-linalg")
    for flag in (BUFFERIZE, "--one-shot-bufferize"):
        ours = count_buffers(tilewright("opt", saved(tmp_path, text), flag).stdout)
        assert all(np.array(ours) <= count_buffers(mlir_opt(text, flag)))
        for counts in re.findall(r"// buffers (\d+) (\d+)", CASES[name]) * (flag == BUFFERIZE):
            assert ours == tuple(map(int, counts))


@pytest.mark.parametrize(
    ("flag", "name", "op"),
    [
        ("--linalg-generalize-named-ops", "product_and_relu", "linalg.matmul"),
        ("--convert-elementwise-to-linalg", "dynamic_arithmetic", "math.sqrt %arg0 : tensor"),
        ("--lower-affine", "buffers_that_swap_places", "affine."),
    ],
)
def test_an_op_stays_until_its_pass(tmp_path, flag, name, op):
    assert op in tilewright("opt", saved(tmp_path, CASES[name]), "--canonicalize", "--cse").stdout
    assert op not in mlir_opt(tilewright("opt", saved(tmp_path, CASES[name]), flag).stdout)


@pytest.mark.parametrize("form", [[], ["--mlir-print-op-generic"]])
def test_what_mlir_bufferizes_compiles(cpu_compiler, tmp_path, form):
    text = CASES["a_new_tensor_in_each_iteration"]
    printed = mlir_opt(text, "--one-shot-bufferize=allow-return-allocs-from-loops", *form)
    assert "memref.get_global" in printed
    module = cpu_compiler.compile(saved(tmp_path, printed))
    module.check(arrays(text, "input", "arg"), arrays(text, "output", "result"))


def test_strides_may_be_a_vector(tmp_path):
    text = CASES["attributes_of_named_ops"]
    expected = tilewright("opt", saved(tmp_path, text)).stdout
    assert (
        tilewright("opt", saved(tmp_path, text.replace("tensor<2xi64>", "vector<2xi64>"))).stdout == expected
    )


def test_a_loop_carries_new_buffers(cpu_compiler, tmp_path):
    text = CASES["a_new_tensor_in_each_iteration"]
    flags = ("--one-shot-bufferize=allow-return-allocs-from-loops", "--buffer-deallocation")
    printed = tilewright("opt", saved(tmp_path, text), *flags).stdout
    assert all(np.array(count_buffers(printed)) <= count_buffers(mlir_opt(text, flags[0])))
    module = cpu_compiler.compile(saved(tmp_path, printed))
    module.check(arrays(text, "input", "arg"), arrays(text, "output", "result"))


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        (["--target", "cpu:sse2", "--fuse-epilogues"], "tw.contract"),
        (["--target", "cpu:sse2", BUFFERIZE, "--buffer-deallocation", "--plan-memory"], "tw.dispatch"),
        (["--target", "cuda:sm_80", "--generate-kernels", "--pad-shared-memory"], "gpu.thread_id"),
        (["--target", "cpu:sse2", "--vectorize"], "vector<"),
    ],
)
def test_own_passes_take_linalg_and_compile_onward(cpu_compiler, tmp_path, flags, shown):
    source = saved(tmp_path, CASES["product_and_relu"])
    done = tilewright("opt", source, *flags)
    assert shown in done.stdout
    assert "Tilewright's own ops" in done.stderr
    target = flags[:2]
    expected = cpu_compiler.compile(source, *target).path.read_bytes()
    assert cpu_compiler.compile(saved(tmp_path, done.stdout), *target).path.read_bytes() == expected


def test_canonicalize_folds_constants_and_drops_what_is_unused(tmp_path):
    printed = tilewright(
        "opt", saved(tmp_path, CASES["constants_and_a_narrow_counter"]), "--canonicalize"
    ).stdout
    assert re.findall(r"constant (\S+)", printed) == ["7", "7.500000e-01", "-2", "3"]
    assert "tensor.dim" not in printed


def test_an_inserted_slice_is_a_grid(cpu_compiler, tmp_path):
    flags = ("--dump-ir", tmp_path / "ir", "--target", "cpu:sse2")
    cpu_compiler.compile(saved(tmp_path, CASES["slices_and_reshapes"]), *flags)
    (grouped,) = (tmp_path / "ir").glob("*group-scalar-code.mlir")
    assert "scf.for" not in grouped.read_text()


def test_options_fix_sizes_and_values(cpu_compiler, tmp_path):
    text = CASES["sizes_from_values"]
    np.save(tmp_path / "n.npy", np.array(3, np.int64))
    module = cpu_compiler.compile(saved(tmp_path, text), "--const", f"arg1={tmp_path / 'n.npy'}")
    assert [output["shape"] for output in module.descriptor()["outputs"]] == [[3], [3], [7]]
    module.check({"arg0": arrays(text, "input", "arg")["arg0"]}, arrays(text, "output", "result"))
    text = CASES["tiles_with_a_temporary_and_a_call"]
    for flags in (("--shape", "arg0=5"), ("--dim", "arg0_0=5"), ("--shape", "*=n", "--dim", "n=5")):
        module = cpu_compiler.compile(saved(tmp_path, text), *flags)
        assert module.descriptor()["outputs"][0]["shape"] == [5]
        module.check(arrays(text, "input", "arg"), arrays(text, "output", "result"))


def test_a_bad_size_fails_the_run(cpu_compiler, tmp_path):
    text = CASES["sizes_from_values"]
    module = cpu_compiler.compile(saved(tmp_path, text))
    for size, message in ((-1, "a size is -1"), (4, "index out of range")):
        assert message in module.error(arrays(text, "input", "arg") | {"arg1": np.array(size, np.int64)})


@pytest.mark.parametrize("name", ["slices_and_reshapes", "views_of_a_buffer"])
def test_an_index_out_of_range_fails_the_run(compiler, tmp_path, name):
    module = compiler.compile(saved(tmp_path, CASES[name]))
    for index in (2, -1, 1 << 32):
        message = module.error(arrays(CASES[name], "input", "arg") | {"arg1": np.array(index, np.int64)})
        assert re.search(r"program.mlir:\d+:\d+.*index out of range", message)


def test_sizes_that_differ_fail_the_run(cpu_compiler, tmp_path):
    text = CASES["dynamic_arithmetic"]
    feeds = arrays(text, "input", "arg") | {"arg1": np.zeros(2, np.float32)}
    assert "do not match" in cpu_compiler.compile(saved(tmp_path, text)).error(feeds)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("memref.store %v, %m[%i] : memref<4xf32>", "must not store to its argument"),
        ("affine.for %j = 0 to 4 step %i {}", "use scf.for"),
        ("%a = complex.abs %v : (f32) -> f32", "'complex.abs' is not supported"),
        (
            "%a = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[2]>>",
            "strided<[2]>, but the data lies as strided<[1]>",
        ),
        ("%a = memref.subview %m[3] [2] [1] : memref<4xf32> to memref<2xf32>", "runs outside"),
        ("%a = memref.cast %m : memref<4xf32> to memref<*xf32>", "needs a rank"),
        ("%a = memref.get_global @k : memref<4xf32>", "no 'memref.global'"),
        (
            "%a = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[?]>> "
            "call @main(%a, %i, %v) : (memref<4xf32, strided<[?]>>, index, f32) -> ()",
            "strided<[?]> is given where strided<[1]> is needed",
        ),
        (
            "%a = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[?]>> "
            "%r = scf.for %j = %i to %i step %i iter_args(%t = %m) -> memref<4xf32> "
            "{ scf.yield %a : memref<4xf32, strided<[?]>> }",
            "strided<[?]> is given where strided<[1]> is needed",
        ),
        ("call @main(%m, %i, %v) : (memref<4xf32>, index, f32) -> ()", "recursive"),
    ],
)
def test_refusals_name_their_line(cpu_compiler, tmp_path, line, message):
    text = f"func.func @main(%m: memref<4xf32>, %i: index, %v: f32) {{\n  {line}\n  return\n}}\n"
    error = cpu_compiler.error(saved(tmp_path, text))
    assert message in error
    assert "program.mlir:2:" in error


def test_fill_matmul_and_relu_give_the_kernel_that_onnx_does(cpu_compiler, tmp_path):
    g = Graph()
    g.output(g.op("Relu", g.op("MatMul", g.input("a", ["m", 2]), g.input("b", [2, 3]))))
    code = []
    for name, model in (("onnx", g), ("mlir", saved(tmp_path, CASES["product_and_relu"]))):
        tilewright(
            "inspect",
            cpu_compiler.compile(model, "--target", "cuda:sm_80").path,
            "--extract",
            tmp_path / name,
        )
        code.append([path.read_text() for path in sorted((tmp_path / name).rglob("*.ptx"))])
    assert code[0] != []
    assert code[0] == code[1]


@pytest.mark.parametrize(
    "name", ["tiles_with_a_temporary_and_a_call", "sizes_from_values", "buffers_that_swap_places"]
)
def test_dumps_with_views_print_back_and_compile_onward(cpu_compiler, tmp_path, name):
    flags = ("--target", "cpu:sse2", "--dump-ir", tmp_path / "ir")
    expected = cpu_compiler.compile(saved(tmp_path, CASES[name]), *flags).path.read_bytes()
    for stage in ("import", "one-shot-bufferize", "fold-views"):
        (dump,) = (tmp_path / "ir").glob(f"*-{stage}.mlir")
        assert tilewright("opt", dump).stdout == dump.read_text()
        assert cpu_compiler.compile(dump, *flags[:2]).path.read_bytes() == expected

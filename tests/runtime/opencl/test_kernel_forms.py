"""Which form of a kernel reaches the driver, as the driver sees it and as the command reports it."""

import os
import re
import subprocess
import sys

import pytest
from harness import ROOT, Graph, Module, normal, tilewright
from harness.opencl_drivers import debian_pocl, two_kernels


def test_spirv_is_used_where_it_is_listed(spirv_driver):
    g = two_kernels()
    assert "kernels: SPIR-V\n" in spirv_driver.check(spirv_driver.compiler.compile(g), g)
    assert spirv_driver.programs() == (2, 0, 0)


def test_the_source_is_used_where_spirv_is_not_listed(pocl):
    g = two_kernels()
    assert re.search(r"^opencl:0 .*kernels as OpenCL C$", pocl.listing(), re.MULTILINE)
    assert "kernels: OpenCL C\n" in pocl.check(pocl.compiler.compile(g), g)
    assert pocl.programs() == (0, 2, 0)


def test_the_source_can_be_forced(spirv_driver):
    g, setting = two_kernels(), {"TILEWRIGHT_OPENCL_FORM": "source"}
    assert "kernels as OpenCL C\n" in spirv_driver.listing(**setting)
    assert "kernels: OpenCL C\n" in spirv_driver.check(spirv_driver.compiler.compile(g), g, **setting)
    assert spirv_driver.programs() == (0, 2, 0)


def test_forced_spirv_has_no_fallback(pocl):
    g = two_kernels()
    module = pocl.compiler.compile(g)
    assert "does not take SPIR-V" in pocl.under(module, TILEWRIGHT_OPENCL_FORM="spirv").error(g.feeds)
    deceived = pocl.under(module, TILEWRIGHT_OPENCL_FORM="spirv", IMITATE="false-success")
    assert "clCreateKernel failed" in deceived.error(g.feeds)
    assert pocl.programs() == (1, 0, 0)


def test_an_unknown_form_is_refused(driver):
    assert "TILEWRIGHT_OPENCL_FORM is 'ptx'; use auto, spirv or source" in driver.listing(
        TILEWRIGHT_OPENCL_FORM="ptx"
    )


@pytest.mark.parametrize(
    ("trait", "call"), [("false-success", "clCreateKernel"), ("failed-build", "clBuildProgram")]
)
def test_spirv_that_fails_gives_way_to_the_source_once_and_for_all(driver, trait, call):
    g = Graph()
    g.output(g.op("Softmax", g.op("MatMul", g.given(normal(33, 20)), normal(20, 7))))
    printed = driver.check(driver.compiler.compile(g), g, IMITATE=trait)
    assert f"kernels: OpenCL C, since with SPIR-V {call} failed" in printed
    assert driver.programs()[:2] == (1, 2)


def test_a_module_without_source_says_so(pocl):
    released = Module(ROOT / "tests" / "compat" / "format-1" / "model.twm", pocl.device)
    result = tilewright(
        "bench", released.path, "--device", "opencl", environment=pocl.device.environment, status=1
    )
    assert "holds only SPIR-V; compile it again" in result.stderr


def test_both_forms_are_extracted(driver, tmp_path):
    tilewright("inspect", driver.compiler.compile(two_kernels()).path, "--extract", tmp_path / "code")
    names = sorted(path.name for path in (tmp_path / "code").iterdir())
    assert names == ["opencl-0.cl", "opencl-0.spv", "opencl-1.cl", "opencl-1.spv"]


# PoCL takes about a third of a second over each kernel, so these are the files that differ most in their ops.
POCL_FILES = ["attention", "matmul", "reductions", "integers"]


@pytest.mark.full
@pytest.mark.parametrize("name", POCL_FILES)
@pytest.mark.usefixtures("watch")
def test_numeric_tests_pass_as_source_on_debians_pocl(name, tmp_path):
    environment = os.environ | debian_pocl(tmp_path).environment | {"TILEWRIGHT_OPENCL_FORM": "source"}
    flags = ["-q", "--devices", "opencl", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    command = [sys.executable, "-m", "pytest", ROOT / "tests" / "numeric" / f"test_{name}.py", *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert re.search(r"\b[1-9]\d* passed", result.stdout)

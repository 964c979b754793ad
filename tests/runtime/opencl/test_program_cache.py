"""Built programs are kept on disk, and nothing that happens to them there can fail a run."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.opencl_drivers import two_kernels

GRAPH = two_kernels()


@pytest.fixture
def module(driver):
    """One that has run, so that its two programs are cached."""
    compiled = driver.compiler.compile(GRAPH)
    driver.check(compiled, GRAPH)
    assert len(list(driver.cache.iterdir())) == 2
    return compiled


def built_and_loaded(driver, module, **settings):
    driver.check(module, GRAPH, **settings)
    spirv, source, binary = driver.programs()
    return spirv + source, binary


def test_a_second_process_builds_nothing(driver, module):
    assert built_and_loaded(driver, module) == (0, 2)
    for nothing in "0", "0G":
        assert built_and_loaded(driver, module, TILEWRIGHT_CACHE_SIZE=nothing) == (2, 0)


def test_it_is_its_owners_alone(driver, module):
    paths = [driver.cache.parent, driver.cache, *driver.cache.iterdir()]
    for _ in range(2):
        assert not [path for path in paths if path.stat().st_mode & 0o077]
        for path in paths:
            path.chmod(path.stat().st_mode | 0o055)
        assert built_and_loaded(driver, module) == (0, 2)


def test_another_driver_version_builds_again(driver, module):
    assert built_and_loaded(driver, module, IMITATE_DRIVER_VERSION="99.1") == (2, 0)
    assert built_and_loaded(driver, module) == (0, 2)


@pytest.mark.parametrize(
    "damage",
    [lambda own, _: own[:100], lambda own, _: bytes([own[0] ^ 1]) + own[1:], lambda _, other: other],
    ids=["truncated", "flipped", "swapped"],
)
def test_a_damaged_entry_never_reaches_the_driver_and_is_replaced(driver, module, damage):
    first, second = driver.cache.iterdir()
    first.write_bytes(damage(first.read_bytes(), second.read_bytes()))
    assert built_and_loaded(driver, module) == (1, 1)
    assert built_and_loaded(driver, module) == (0, 2)


def test_a_binary_that_the_driver_refuses_is_built_again(driver, module):
    assert built_and_loaded(driver, module, IMITATE="bad-binaries") == (2, 2)


def test_a_folder_that_cannot_be_made_is_no_obstacle(driver, module):
    shutil.rmtree(driver.cache)
    driver.cache.touch()
    assert built_and_loaded(driver, module) == (2, 0)


def test_a_read_only_folder_is_still_read(driver, module):
    if os.geteuid() == 0:
        pytest.skip("no folder is read-only to root")
    min(driver.cache.iterdir()).unlink()
    driver.cache.chmod(0o500)
    assert built_and_loaded(driver, module) == (1, 1)
    driver.cache.chmod(0o700)


def test_processes_may_fill_it_together(driver):
    modules = [driver.compiler.compile(GRAPH) for _ in range(4)]
    with ThreadPoolExecutor(len(modules)) as pool:
        list(pool.map(lambda module: module.check(GRAPH.feeds, GRAPH.reference(GRAPH.feeds)), modules))
    assert len(list(driver.cache.iterdir())) == 2
    assert built_and_loaded(driver, modules[0]) == (0, 2)


def test_the_oldest_entries_go_when_it_is_full(driver, module):
    stale, foreign = driver.cache / f"{0:032x}.bin", driver.cache / "notes.txt"
    for path in stale, foreign:
        path.touch()
        os.truncate(path, 300 << 20)
        os.utime(path, (1e9, 1e9))
    driver.check(module, GRAPH, IMITATE_DRIVER_VERSION="99.1")
    assert (stale.exists(), foreign.exists()) == (False, True)
    assert built_and_loaded(driver, module) == (0, 2)

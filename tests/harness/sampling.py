"""Which cases of a test `pytest --sample` runs."""

import zlib
from collections import defaultdict

from .command import DEVICE_KINDS, ROOT, find_device

# These test generated code, much of which the GPUs share. The tests of each device's driver are elsewhere.
FOLDERS = [ROOT / "tests" / name for name in ("backend-cpu", "backend-ptx", "frontend", "midend", "numeric")]


def values_of(item):
    """Each parameter but the device, with its value. An array or a list counts by its identity."""
    return {
        (name, value if isinstance(value, str | int | float) else id(value))
        for name, value in item.callspec.params.items()
        if name != "device"
    }


def left_out_of(cases):
    """Keeps one case, and enough more to use each value of each parameter. A hash of the names breaks ties."""
    rest = sorted(cases, key=lambda item: zlib.crc32(item.name.encode()))
    unused = set().union(*map(values_of, rest)) - values_of(rest.pop(0))
    while unused:
        kept = max(rest, key=lambda item: len(values_of(item) & unused))
        rest.remove(kept)
        unused -= values_of(kept)
    return rest


def is_candidate(item):
    """Cases on the cpu device are quick, so they all run. One that will skip must not stand for others."""
    if not hasattr(item, "callspec") or item.get_closest_marker("full"):
        return False
    device = item.callspec.params.get("device")
    if device in DEVICE_KINDS and (device == "cpu" or find_device(device).missing):
        return False
    return any(map(item.path.is_relative_to, FOLDERS))


def left_out(items):
    tests = defaultdict(list)
    for item in filter(is_candidate, items):
        tests[item.path, item.originalname].append(item)
    return [item for cases in tests.values() for item in left_out_of(cases)]


def is_on_vulkan(item):
    return hasattr(item, "callspec") and item.callspec.params.get("device") == "vulkan"


def left_out_on_vulkan(items, is_full):
    """Of the tests that every device takes, Vulkan gets those whose names have a certain hash."""
    one_in = 6 if is_full else 48
    shared = (item for item in items if is_on_vulkan(item) and "vulkan" not in item.path.name)
    return [item for item in shared if zlib.crc32(item.name.encode()) % one_in]

"""`tilewright verify`, `bench --profile` and `tune`, with their findings as dicts."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack, cast

from . import _native
from ._compile import (
    CompileOptions,
    Model,
    Path,
    as_tensors,
    encode_path,
    encode_request,
    locate,
    optional_path,
    read_keywords,
    strings,
)
from ._error import Error
from ._program import check_seed
from ._sequences import is_list_of_arrays


class ToolOptions(CompileOptions, total=False):
    """Inputs that are left out are made up, as the command does."""

    inputs: Mapping[str, Any]
    device: str | list[str]
    target: str
    threads: int
    seed: int


class Comparison(TypedDict):
    verdict: Literal["right", "rounded", "wrong"]
    has_other_shape: bool
    elements: int
    wrong: int  # elements over the tolerance
    not_finite: int  # those of them where either side is NaN or infinite
    error: float  # the greatest among the finite elements


class KernelCheck(TypedDict):
    dispatch: int
    kernel: str
    nodes: str
    result_of: str
    comparison: Comparison | None  # None for an interim result


class Overflow(TypedDict):
    product: str
    operand: str
    greatest: float


class Verification(TypedDict):
    passed: bool
    tolerance: float
    run_failure: str | None
    outputs: dict[str, Comparison]
    is_miscompiled: bool
    kernels: list[KernelCheck]
    departure: KernelCheck | None
    suspects: list[KernelCheck]
    overflows: list[Overflow]
    keep_f32: list[str]
    fresh_build_is_right: bool
    faulty_passes: list[str]


class DispatchTime(TypedDict):
    step: int
    kernel: str
    op: str
    nodes: str
    median_ms: float
    gflops: float
    gbps: float


class Profile(TypedDict):
    median_ms: float
    min_ms: float
    p90_ms: float
    runs: int
    device: str
    target: str
    shapes: dict[str, list[int]]
    profile: list[DispatchTime]


class TunedShape(TypedDict):
    shape: str
    default_ms: float
    tuned_ms: float
    schedule: dict[str, int]  # empty where the default stays


class Tuning(TypedDict):
    target: str
    shapes: list[TunedShape]
    tried: int
    rejected: int
    ratio: float | None


def as_values(values: Mapping[str, Any]) -> tuple[object, ...]:
    """Each is its name, its form (0 for a tensor, 1 for a list, 2 for None), and its tensors."""
    encoded = []
    for name, value in values.items():
        form, items = (2, []) if value is None else (1, value) if is_list_of_arrays(value) else (0, [value])
        encoded.append((name, form, tuple(as_tensors({name: item})[0] for item in items)))
    return tuple(encoded)


def request_for(
    model: Model, options: ToolOptions, expected: Mapping[str, Any] | None = None
) -> "_native.Request":
    rest: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    devices, threads, seed = strings(rest.pop("device", "auto")), rest.pop("threads", 0), rest.pop("seed", 0)
    check_seed(seed)
    tensors = as_values(rest.pop("inputs", {})), as_values(expected or {})
    compile_keyword = next((key for key in rest if key not in ("dims", "shapes")), None)
    target = rest.pop("target", None)
    session = ",".join(devices), threads, seed, *tensors, compile_keyword
    return encode_request(*locate(model), target, read_keywords(cast(CompileOptions, rest)), session=session)


def verify(
    model: Model,
    *,
    expected: Mapping[str, Any] | None = None,
    source: Path | None = None,
    tolerance: float | None = None,
    kernels: bool = False,
    **options: Unpack[ToolOptions],
) -> Verification:
    """Compares the outputs with `expected`, or with the interpreter's. A mismatch is returned, not raised."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise Error(f"the tolerance is {tolerance}, but must be a number such as 1e-3")
    request = request_for(model, options, expected)
    return cast(
        Verification,
        _native.verify(request, optional_path(source), -1 if tolerance is None else tolerance, kernels),
    )


def profile(
    model: Model, *, runs: int | None = None, trace: Path | None = None, **options: Unpack[ToolOptions]
) -> Profile:
    """Times whole runs, by default for a second, and then each dispatch."""
    if runs is not None and runs < 1:
        raise Error(f"runs is {runs}, but must be at least 1")
    return cast(
        Profile, json.loads(_native.profile(request_for(model, options), runs or 0, optional_path(trace)))
    )


def tune(
    model: Model,
    output: Path,
    *,
    budget: float = 60,
    candidates: Path | None = None,
    **options: Unpack[ToolOptions],
) -> Tuning:
    """Searches for `budget` seconds at most, and rewrites the tuning file at `output` after each round."""
    if not 0 < budget < math.inf:
        raise Error(f"the budget is {budget}, but must be a number of seconds")
    return cast(
        Tuning,
        _native.tune(request_for(model, options), encode_path(output), optional_path(candidates), budget),
    )

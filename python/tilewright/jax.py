"""`jit`, which compiles a JAX function with Tilewright.

JAX traces the function and lowers it to StableHLO text. The arrays that it closes over become arguments there, so that
the text stays short, and the compiler gets them as constants. So do the weights among its own arguments: a JAX array
never changes, so the compiled function is right for as long as the same arrays are passed.
"""

import functools
import inspect
import operator
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from jax._src.config import trace_context
from jax._src.core import trace_state_clean
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.extend.core.primitives import convert_element_type_p

from ._compile import CompileOptions, invoke_compiler, read_keywords, strings
from ._error import Error, Status
from ._program import Program, Settings, on_first_device

__all__ = ["jit"]

Function = Callable[..., Any]

# The other keywords of tw.compile name inputs, outputs or functions, which JAX makes up.
COMPILER_OPTIONS = ("precision", "keep_f32", "tuning", "disabled_passes", "plugins", "dump_ir", "no_cache")
# JAX has no rules for this platform, and so writes plain StableHLO where it would call LAPACK or cuDNN.
PLATFORM = "tilewright"
# Weights that served fewer calls were not worth compiling for.
CALLS_WORTH_COMPILING = 16


@dataclass(frozen=True)
class Target:
    device: str
    threads: int
    options: CompileOptions


def is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def as_array(leaf: Any, kind: Any) -> Any:
    """As the lowered function takes it, on the same memory where that can be."""
    if is_key(kind):
        return np.asarray(jax.random.key_data(leaf), order="C")
    if kind.dtype == jax.dtypes.float0:
        return np.zeros(kind.shape, bool)
    return np.asarray(leaf, jax.dtypes.canonicalize_dtype(kind.dtype), order="C")


def as_result(array: Any, kind: Any) -> Any:
    """With what StableHLO's types do not tell."""
    if is_key(kind):
        return jax.random.wrap_key_data(array, dtype=kind.dtype)
    if kind.dtype == jax.dtypes.float0:
        return np.zeros(kind.shape, kind.dtype)
    if kind.weak_type:
        return convert_element_type_p.bind(array, new_dtype=array.dtype, weak_type=True, sharding=None)
    return array


class Lowered:
    """A function of leaves, traced for their types. Its StableHLO takes what it closes over, and then the leaves."""

    def __init__(self, function: Function, leaves: Sequence[Any], name: str) -> None:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*leaves)
        self.results, self.result_tree = traced.out_avals, jax.tree.structure(shapes)
        self.captured, self.kinds, self.name = traced.consts, traced.in_avals, name
        self.has_references = any(isinstance(each, jax.Ref) for each in (*self.captured, *leaves))
        self.jaxpr = traced.jaxpr

    @functools.cached_property
    def text(self) -> bytes:
        def explicit(captured: Sequence[Any], leaves: Sequence[Any]) -> Any:
            return jaxpr_as_fun(ClosedJaxpr(self.jaxpr, captured))(*leaves)

        kinds = [
            jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in self.kinds
        ]
        traced = jax.jit(explicit, keep_unused=True).trace(self.captured, kinds)
        try:
            return str(traced.lower(lowering_platforms=(PLATFORM,)).as_text()).encode()
        except (
            NotImplementedError,
            ValueError,
        ) as error:  # a primitive, or a callback, that needs a known platform
            raise Error(str(error), Status.UNSUPPORTED) from error

    def compile(self, weights: Mapping[int, Any], target: Target) -> Program:
        """`weights` are leaves, by position."""
        if self.has_references:
            raise Error("it takes or closes over a jax.Ref, which can be written", Status.UNSUPPORTED)
        first = len(self.captured)
        constants = {f"arg{i}": as_array(each, jax.typeof(each)) for i, each in enumerate(self.captured)}
        constants |= {f"arg{first + i}": as_array(each, self.kinds[i]) for i, each in weights.items()}
        # A cache that grows in place has strides, which a JAX array cannot have.
        disabled = [*strings(target.options.get("disabled_passes", ())), "grow-caches"]
        options: CompileOptions = {**target.options, "consts": constants, "disabled_passes": disabled}

        def open_on(device: str, variant: str, _: str) -> Program:
            module = invoke_compiler(f"<{self.name}>.mlir".encode(), memoryview(self.text), variant, options)
            return Program(module, device, Settings(target.threads, None, False))

        return on_first_device(target.device, open_on)

    def wrap_results(self, outputs: Sequence[Any]) -> Any:
        arrays = jax.device_put(list(outputs), may_alias=True)
        return jax.tree.unflatten(self.result_tree, map(as_result, arrays, self.results))


class Compiled:
    """A program, and the weights that it holds. It keeps none of their arrays alive."""

    def __init__(
        self, lowered: Lowered, leaves: Sequence[Any], frozen: Sequence[int], target: Target
    ) -> None:
        self.lowered, self.frozen, self.calls = lowered, frozen, 0
        self.program = lowered.compile({i: leaves[i] for i in frozen}, target)
        self.weights = [weakref.ref(leaves[i]) for i in frozen]
        self.fed = sorted(set(range(len(leaves))).difference(frozen))

    def holds_for(self, leaves: Sequence[Any]) -> bool:
        return all(map(operator.is_, map(leaves.__getitem__, self.frozen), map(operator.call, self.weights)))

    def run(self, leaves: Sequence[Any]) -> Any:
        self.calls += 1
        inputs: list[object] = [as_array(leaves[i], self.lowered.kinds[i]) for i in self.fed]
        return self.lowered.wrap_results(self.program.run_ready(inputs, False, None))


class Specialization:
    """The function for one structure of arguments, with fixed types and shapes."""

    def __init__(self, lowered: Lowered, weights: Sequence[int], target: Target) -> None:
        self.lowered, self.weights, self.target = lowered, weights, target
        self.compiled: Compiled | None = None
        self.has_wasted_one = False
        self.lock = threading.Lock()

    def compiled_for(self, leaves: Sequence[Any]) -> Compiled:
        compiled = self.compiled
        if compiled and compiled.holds_for(leaves):
            return compiled
        with self.lock:
            if self.compiled is None or not self.compiled.holds_for(leaves):
                self.compiled = Compiled(self.lowered, leaves, self.worth_freezing(leaves), self.target)
            return self.compiled

    def worth_freezing(self, leaves: Sequence[Any]) -> list[int]:
        """Weights that change soon become inputs. If that happens twice, they all do."""
        old = self.compiled
        if old and old.calls < CALLS_WORTH_COMPILING:
            kept = [i for i, weight in zip(old.frozen, old.weights, strict=True) if weight() is leaves[i]]
            self.weights, self.has_wasted_one = [] if self.has_wasted_one else kept, True
        # A NumPy array can change unseen.
        return [i for i in self.weights if isinstance(leaves[i], jax.Array)]


def find_weights(arguments: Mapping[Any, Any], chosen: Sequence[int] | None) -> list[int]:
    """The positions of the weights among the leaves. Unless chosen, they are the largest argument that is a tree."""
    ranges, sizes, count = {}, {}, 0
    for key, argument in arguments.items():
        leaves, tree = jax.tree.flatten(argument)
        ranges[key], count = range(count, count + len(leaves)), count + len(leaves)
        if leaves and not jax.tree_util.treedef_is_leaf(tree):
            sizes[key] = sum(leaf.nbytes for leaf in leaves if isinstance(leaf, jax.Array))
    if chosen is not None:
        return [position for key in ranges if key in chosen for position in ranges[key]]
    largest = ranges[max(sizes, key=sizes.__getitem__)] if sizes else range(0)
    return [*largest] if len(largest) < count else []


def as_tuple(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, int | str) else tuple(given)


def static_keys(function: Function, numbers: Iterable[int], names: Iterable[str]) -> frozenset[int | str]:
    """As in jax.jit, a static argument may be passed by position or by name."""
    keys: set[int | str] = {*numbers, *names}
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return frozenset(keys)
    for position, parameter in enumerate(parameters):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and keys & {position, parameter.name}:
            keys |= {position, parameter.name}
    return frozenset(keys)


class Dispatcher:
    def __init__(
        self, function: Function, static: frozenset[int | str], weights: Sequence[int] | None, target: Target
    ) -> None:
        self.function, self.static, self.weights, self.target = function, static, weights, target
        self.name = getattr(function, "__name__", type(function).__name__)
        self.in_jax = jax.jit(
            lambda *args, **kwargs: function(*args, **kwargs),
            static_argnums=[key for key in static if isinstance(key, int)],
            static_argnames=[key for key in static if isinstance(key, str)],
        )
        self.known: dict[object, Callable[[Sequence[Any]], Any]] = {}

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if jax.config.jax_disable_jit:
            return self.function(*args, **kwargs)
        if not trace_state_clean():  # within jax.grad, jax.vmap or another jit
            return self.in_jax(*args, **kwargs)
        given: dict[Any, Any] = dict(enumerate(args)) | dict(sorted(kwargs.items()))
        keys = tuple(given)
        static_now = {key + len(args) if isinstance(key, int) and key < 0 else key for key in self.static}
        fixed = {key: given.pop(key) for key in keys if key in static_now}
        leaves, tree = jax.tree.flatten([*given.values()])
        names, count = tuple(given), len(args)

        def of_leaves(*flat: Any) -> Any:
            arguments = fixed | dict(zip(names, jax.tree.unflatten(tree, flat), strict=True))
            positional = [*map(arguments.pop, range(count))]
            return self.function(*positional, **arguments)

        statics = tuple((key, type(value), value) for key, value in fixed.items())
        signature = keys, tree, statics, tuple(map(jax.typeof, leaves)), trace_context()
        if (run := self.known.get(signature)) is None:
            lowered = Lowered(of_leaves, leaves, self.name)
            run = self.prepare(lowered, find_weights(given, self.weights), leaves, of_leaves)
            self.known[signature] = run
        return run(leaves)

    def prepare(
        self, lowered: Lowered, weights: Sequence[int], leaves: Sequence[Any], of_leaves: Function
    ) -> Callable[[Sequence[Any]], Any]:
        specialization = Specialization(lowered, weights, self.target)
        try:
            specialization.compiled_for(leaves)
        except Error as error:
            if error.status != Status.UNSUPPORTED:
                raise
            warnings.warn(f"Tilewright leaves '{self.name}' to JAX: {error}", stacklevel=4)
            fallback = jax.jit(of_leaves)
            return lambda flat: fallback(*flat)
        return lambda flat: specialization.compiled_for(flat).run(flat)


def jit(
    function: Function | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    weight_argnums: int | Sequence[int] | None = None,
    device: str = "cpu",
    threads: int = 0,
    **options: Any,
) -> Function:
    """Like `jax.jit`, and also a decorator. Arguments and results are pytrees, and new shapes compile again.

    The JAX arrays in the arguments that `weight_argnums` names are compiled in. By default those are the largest
    argument that is a tree of arrays, if there are other arrays too. Other keywords go to the compiler.
    """
    if unknown := [name for name in options if name not in COMPILER_OPTIONS]:
        raise TypeError(
            f"jit() has no option '{unknown[0]}'; the compiler's are {', '.join(COMPILER_OPTIONS)}"
        )
    target = Target(device, threads, read_keywords(cast(CompileOptions, options)))
    weights = None if weight_argnums is None else as_tuple(weight_argnums)

    def decorate(original: Function) -> Function:
        static = static_keys(original, as_tuple(static_argnums), as_tuple(static_argnames))
        dispatch = Dispatcher(original, static, weights, target)

        @functools.wraps(original, updated=())
        def compiled(*args: Any, **kwargs: Any) -> Any:
            return dispatch(args, kwargs)

        return compiled

    return decorate if function is None else decorate(function)

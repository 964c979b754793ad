"""Writes seeded MLIR programs, each together with a function that does the same steps in numpy."""

import math
import random
from dataclasses import dataclass

import numpy as np

SHAPE = (4, 4)
SHAPES = {4: [(4,), (2, 2)], 8: [(8,), (2, 4)], 16: [(16,), (4, 4)]}


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    type: str


def listed(items):
    return ", ".join(map(str, items))


def dims(shape):
    return "".join(f"{size}x" for size in shape) + "i32"


def cut(offsets, sizes, steps, env):
    """An offset is a number, or the name of an index that is 0 or 1."""
    starts = [env.get(offset, offset) for offset in offsets]
    return tuple(slice(a, a + (n - 1) * k + 1, k) for a, n, k in zip(starts, sizes, steps, strict=True))


class Program:
    """A step appends its text, and returns the values that it defines and a function that computes them."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.indices, self.depth = ["%flag"], 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def pick(self, values, shape=None):
        fitting = [value for value in values if shape in (None, value.shape)]
        return self.random.choice(fitting[-3:] if self.random.random() < 0.75 else fitting)

    def point(self, value):
        at = tuple(self.random.randrange(size) for size in value.shape)
        return at, f"{value.name}[{listed(f'%c{i}' for i in at)}] : {value.type}"

    def part(self, shape):
        offsets, sizes, steps = [], [], []
        for size in shape:
            steps.append(self.random.choice([1, 1, 2]))
            sizes.append(self.random.choice([n for n in (1, 2, 4) if (n - 1) * steps[-1] < size]))
            room = size - (sizes[-1] - 1) * steps[-1]
            moves = room > 1 and self.random.random() < 0.4
            offsets.append(self.random.choice(self.indices) if moves else self.random.randrange(room))
        kept = tuple(sizes[1:] if len(sizes) > 1 and sizes[0] == 1 and self.random.random() < 0.5 else sizes)
        return (offsets, sizes, steps), kept, f"[{listed(offsets)}] [{listed(sizes)}] [{listed(steps)}]"

    def steps(self, values, count):
        """Returns all the values so far, and a function that adds the new ones to an environment."""
        steps = []
        self.depth += 1
        for _ in range(count):
            steps.append(self.random.choice(self.kinds())(values))
            values = values + steps[-1][0]
        self.depth -= 1

        def run(env):
            for defined, step in steps:
                env.update(zip([value.name for value in defined], step(env), strict=True))

        return values, run

    def region(self, values, likes):
        values, run = self.steps(values, self.random.randrange(4))
        given = [self.pick([v for v in values if (v.shape, v.type) == (a.shape, a.type)]) for a in likes]

        def give(env):
            run(env)
            return [env[value.name] for value in given]

        return f"{listed(v.name for v in given)} : {listed(v.type for v in given)}", give

    def like(self, values):
        return [Value(self.name(), value.shape, value.type) for value in values]

    def loop(self, values):
        initial = [self.pick(values) for _ in range(self.random.randint(1, 2))]
        carried, results, counter = self.like(initial), self.like(initial), self.name()
        trips, types = self.random.choice([0, 1, 2, 2, "%flag"]), listed(v.type for v in initial)
        self.lines.append(
            f"{listed(v.name for v in results)} = scf.for {counter} = %c0 to "
            f"{trips if trips == '%flag' else f'%c{trips}'} step %c1 iter_args("
            f"{listed(f'{a.name} = {b.name}' for a, b in zip(carried, initial, strict=True))}) -> ({types}) {{"
        )
        self.indices.append(counter)
        given, body = self.region(values + carried, carried)
        self.indices.pop()
        self.lines += [f"scf.yield {given}", "}"]
        return results, self.repeat(initial, carried, counter, trips, body)

    def while_loop(self, values):
        initial = [self.pick(values)]
        tested, carried, results = self.like(initial), self.like(initial), self.like(initial)
        before, counter, more, following, kind = *(self.name() for _ in range(4)), initial[0].type
        self.lines += [
            f"{results[0].name}, {self.name()} = scf.while ({tested[0].name} = {initial[0].name}, "
            f"{before} = %c0) : ({kind}, index) -> ({kind}, index) {{",
            f"{more} = arith.cmpi sle, {before}, %flag : index",
            f"scf.condition({more}) {tested[0].name}, {before} : {kind}, index",
            f"}} do {{ ^bb0({carried[0].name}: {kind}, {counter}: index):",
            f"{following} = arith.addi {counter}, %c1 : index",
        ]
        given, body = self.region(values + carried, carried)
        self.lines += [f"scf.yield {given.replace(' :', f', {following} :', 1)}, index", "}"]
        return results, self.repeat(initial, carried, counter, "%flag_and_one", body)

    @staticmethod
    def repeat(initial, carried, counter, trips, body):
        def run(env):
            state = [env[value.name] for value in initial]
            for i in range(env.get(trips, trips)):
                state = body(env | {counter: i} | dict(zip([v.name for v in carried], state, strict=True)))
            return state

        return run

    def branch(self, values):
        tested, results = self.pick(values), self.like(self.pick(values) for _ in range(2))
        (at, element), x, condition = self.point(tested), self.name(), self.name()
        self.lines += [
            f"{x} = {self.READ} {element}",
            f"{condition} = arith.trunci {x} : i32 to i1",
            f"{listed(v.name for v in results)} = scf.if {condition} -> ({listed(v.type for v in results)}) {{",
        ]
        given, odd = self.region(values, results)
        self.lines += [f"scf.yield {given}", "} else {"]
        given, even = self.region(values, results)
        self.lines += [f"scf.yield {given}", "}"]
        return results, lambda env: (odd if env[tested.name][at] & 1 else even)(dict(env))

    def flow(self):
        return [self.loop, self.loop, self.branch, self.branch, self.while_loop] * (self.depth < 3)

    def start(self, arguments, results):
        self.lines.append(f"func.func @main({arguments}, %flag: index) -> ({results}) {{")
        self.lines += [f"%c{i} = arith.constant {i} : index" for i in range(16)]

    def finish(self, give):
        def run(x, y, flag):
            return give({"%x": x, "%y": y, "%flag": flag, "%flag_and_one": flag + 1})

        return "\n".join(self.lines) + "\n", run


class TensorProgram(Program):
    READ = "tensor.extract"

    def kinds(self):
        plain = [self.insert, self.add, self.add, self.fill, self.extract_slice, self.insert_slice]
        return plain + [self.reshape, self.cast, self.call] + [self.tile] * 3 * (self.depth < 4) + self.flow()

    def define(self, shape, text):
        """In `text`, RESULT stands for the result's type."""
        value = Value(self.name(), shape, f"tensor<{dims(shape)}>")
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        return value

    def destination(self, values, shape):
        fresh = self.random.random() < 0.25
        return self.define(shape, "tensor.empty() : RESULT") if fresh else self.pick(values, shape)

    def insert(self, values):
        a, b, x = self.pick(values), self.pick(values), self.name()
        (source, element), (target, place) = self.point(a), self.point(b)
        self.lines.append(f"{x} = tensor.extract {element}")

        def run(env):
            result = env[b.name].copy()
            result[target] = env[a.name][source]
            return [result]

        return [self.define(b.shape, f"tensor.insert {x} into {place}")], run

    def add(self, values):
        a = self.pick(values)
        b, out = self.pick(values, a.shape), self.destination(values, a.shape)
        text = (
            f"linalg.map {{ arith.subi }} ins({a.name}, {b.name} : RESULT, RESULT) outs({out.name} : RESULT)"
        )
        return [self.define(a.shape, text)], lambda env: [env[a.name] - env[b.name]]

    def fill(self, values):
        shape, number, x = self.pick(values).shape, self.random.randrange(1000), self.name()
        self.lines.append(f"{x} = arith.constant {number} : i32")
        text = f"linalg.fill ins({x} : i32) outs({self.destination(values, shape).name} : RESULT) -> RESULT"
        return [self.define(shape, text)], lambda _: [np.full(shape, number, np.int32)]

    def take(self, a, part, kept, text):
        value = self.define(kept, f"tensor.extract_slice {a.name}{text} : {a.type} to RESULT")
        return [value], lambda env: [env[a.name][cut(*part, env)].reshape(kept)]

    def put(self, source, whole, part, text):
        def run(env):
            result = env[whole.name].copy()
            result[cut(*part, env)] = env[source.name].reshape(part[1])
            return [result]

        text = f"tensor.insert_slice {source.name} into {whole.name}{text} : {source.type} into RESULT"
        return [self.define(whole.shape, text)], run

    def extract_slice(self, values):
        a = self.pick(values)
        return self.take(a, *self.part(a.shape))

    def insert_slice(self, values):
        whole = self.pick(values)
        part, kept, text = self.part(whole.shape)
        if not any(value.shape == kept for value in values):
            return self.take(whole, part, kept, text)
        return self.put(self.pick(values, kept), whole, part, text)

    def tile(self, values):
        """A slice is taken, worked on and put back."""
        whole = self.pick(values)
        part, kept, text = self.part(whole.shape)
        (piece,), take = self.take(whole, part, kept, text)
        seen, work = self.steps([*values[:2], piece], self.random.randint(1, 2))
        results, put = self.put(self.pick(seen, kept), whole, part, text)

        def run(env):
            (env[piece.name],) = take(env)
            work(env)
            return put(env)

        return results, run

    def reshape(self, values):
        a = self.pick(values)
        size = math.prod(a.shape)
        if len(a.shape) == 2:
            result = self.define((size,), f"tensor.collapse_shape {a.name} [[0, 1]] : {a.type} into RESULT")
        else:
            shape = SHAPES[size][1] if size in SHAPES else (1, size)
            text = (
                f"tensor.expand_shape {a.name} [[0, 1]] output_shape [{listed(shape)}] : {a.type} into RESULT"
            )
            result = self.define(shape, text)
        return [result], lambda env: [env[a.name].reshape(result.shape)]

    def cast(self, values):
        a, vague = self.pick(values), self.name()
        kind = f"tensor<{dims('?' * len(a.shape))}>"
        self.lines.append(f"{vague} = tensor.cast {a.name} : {a.type} to {kind}")
        return [self.define(a.shape, f"tensor.cast {vague} : {kind} to RESULT")], lambda env: [env[a.name]]

    def call(self, values):
        a = self.pick(values)
        b, name, outer = self.pick(values, a.shape), f"@f{self.name()[2:]}", (self.lines, self.indices)
        parameters = self.like([a, b])
        self.lines = [
            f"func.func private {name}({listed(f'{v.name}: {v.type}' for v in parameters)}, %flag: index) "
            f"-> {a.type} {{",
            *(f"%c{i} = arith.constant {i} : index" for i in range(16)),
        ]
        self.indices, self.depth = ["%flag"], self.depth + 1
        given, body = self.region(parameters, [a]) if self.depth < 4 else (None, None)
        self.functions += [*self.lines, f"return {given}", "}"] * bool(body)
        (self.lines, self.indices), self.depth = outer, self.depth - 1
        if not body:
            return self.add(values)
        text = f"func.call {name}({a.name}, {b.name}, %flag) : (RESULT, RESULT, index) -> RESULT"
        return [self.define(a.shape, text)], lambda env: body(
            env | {parameters[0].name: env[a.name], parameters[1].name: env[b.name]}
        )

    def write(self):
        kind, self.functions = f"tensor<{dims(SHAPE)}>", []
        fixed = f"{kind} {{bufferization.writable = false}}"
        self.start(f"%x: {fixed}, %y: {fixed}", "RESULTS")
        inputs = [Value(name, SHAPE, kind) for name in ("%x", "%y")]
        empties = [self.define(SHAPE, "tensor.empty() : RESULT") for _ in inputs]
        copies = [
            self.define(SHAPE, f"linalg.copy ins({a.name} : RESULT) outs({b.name} : RESULT) -> RESULT")
            for a, b in zip(inputs, empties, strict=True)
        ]
        values, run = self.steps([inputs[0], *copies], 7)
        given = [values[-1], self.pick(values), self.random.choice(values)]
        self.lines[0] = self.lines[0].replace("RESULTS", listed(v.type for v in given))
        self.lines += [f"return {listed(v.name for v in given)} : {listed(v.type for v in given)}", "}"]
        self.lines += self.functions

        def give(env):
            env |= {copy.name: env[source.name] for copy, source in zip(copies, inputs, strict=True)}
            run(env)
            return [env[value.name] for value in given]

        return self.finish(give)


class MemrefProgram(Program):
    """Every memref is a view of one of two buffers, as every array is here."""

    READ = "memref.load"

    def kinds(self):
        return [self.store, self.store, self.fill, self.subview, self.subview, self.expand, *self.flow()]

    def view(self, shape):
        layout = f"strided<[{listed('?' * len(shape))}], offset: ?>"
        return Value(self.name(), shape, f"memref<{dims(shape)}, {layout}>")

    def store(self, values):
        a, b, x, y = self.pick(values), self.pick(values), self.name(), self.name()
        (source, element), (target, place) = self.point(a), self.point(b)
        self.lines += [f"{x} = memref.load {element}", f"{y} = arith.addi {x}, {x} : i32"]
        self.lines.append(f"memref.store {y}, {place}")

        def run(env):
            env[b.name][target] = 2 * env[a.name][source]
            return []

        return [], run

    def fill(self, values):
        a, number, x = self.pick(values), self.random.randrange(1000), self.name()
        self.lines.append(f"{x} = arith.constant {number} : i32")
        self.lines.append(f"linalg.fill ins({x} : i32) outs({a.name} : {a.type})")
        return [], lambda env: env[a.name].fill(number) or []

    def subview(self, values):
        a = self.pick(values)
        part, kept, text = self.part(a.shape)
        result = self.view(kept)
        self.lines.append(f"{result.name} = memref.subview {a.name}{text} : {a.type} to {result.type}")
        return [result], lambda env: [env[a.name][cut(*part, env)].reshape(kept)]

    def expand(self, values):
        a = self.pick(values)
        if a.shape != (4,):
            return self.subview(values)
        result = self.view((2, 2))
        self.lines.append(
            f"{result.name} = memref.expand_shape {a.name} [[0, 1]] output_shape [2, 2] "
            f": {a.type} into {result.type}"
        )
        return [result], lambda env: [env[a.name].reshape(2, 2)]

    def write(self):
        kind, views = f"memref<{dims(SHAPE)}>", [self.view(SHAPE), self.view(SHAPE)]
        self.start(f"%x: {kind}, %y: {kind}", f"{kind}, {kind}")
        for name, view in zip("xy", views, strict=True):
            self.lines += [
                f"%own_{name} = memref.alloc() : {kind}",
                f"memref.copy %{name}, %own_{name} : {kind} to {kind}",
                f"{view.name} = memref.cast %own_{name} : {kind} to {view.type}",
            ]
        _, run = self.steps(views, 12)
        self.lines += [f"return %own_x, %own_y : {kind}, {kind}", "}"]

        def give(env):
            buffers = [env["%x"].copy(), env["%y"].copy()]
            run(env | {view.name: buffer for view, buffer in zip(views, buffers, strict=True)})
            return buffers

        return self.finish(give)

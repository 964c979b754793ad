"""Seeded programs of loops, branches, slices and reads of old values, against the same steps in numpy."""

import random

import numpy as np
import pytest

SIZE = 4
T = f"tensor<{SIZE}xi32>"


class Program:
    """Each method appends an op's text, and returns the names that it defines and a function that runs it."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def pick(self, tensors, count):
        return [
            self.random.choice(tensors[-4:] if self.random.random() < 0.8 else tensors) for _ in range(count)
        ]

    def insert(self, tensors, _depth):
        (a, b), x, y = self.pick(tensors, 2), self.name(), self.name()
        i, j = self.random.randrange(SIZE), self.random.randrange(SIZE)
        self.lines += [
            f"{x} = tensor.extract {a}[%c{i}] : {T}",
            f"{y} = tensor.insert {x} into {b}[%c{j}] : {T}",
        ]
        return [y], lambda v: [np.where(np.arange(SIZE) == j, v[a][i], v[b])]

    def add(self, tensors, _depth):
        (a, b, c), y = self.pick(tensors, 3), self.name()
        self.lines.append(f"{y} = linalg.map {{ arith.addi }} ins({a}, {b} : {T}, {T}) outs({c} : {T})")
        return [y], lambda v: [v[a] + v[b]]

    def shift(self, tensors, _depth):
        (a, b), x, y = self.pick(tensors, 2), self.name(), self.name()
        self.lines.append(f"{x} = tensor.extract_slice {a}[0] [2] [2] : {T} to tensor<2xi32>")
        self.lines.append(f"{y} = tensor.insert_slice {x} into {b}[1] [2] [1] : tensor<2xi32> into {T}")
        return [y], lambda v: [np.array([v[b][0], v[a][0], v[a][2], v[b][3]])]

    def loop(self, tensors, depth):
        initial, carried, results = (
            self.pick(tensors, 2),
            [self.name(), self.name()],
            [self.name(), self.name()],
        )
        trips = self.random.randrange(SIZE)
        self.lines.append(
            f"{', '.join(results)} = scf.for {self.name()} = %c0 to %c{trips} step %c1 "
            f"iter_args({carried[0]} = {initial[0]}, {carried[1]} = {initial[1]}) -> ({T}, {T}) {{"
        )
        body = self.block(tensors + carried, depth + 1, "scf.yield")

        def run(v):
            state = [v[name] for name in initial]
            for _ in range(trips):
                state = body(v | dict(zip(carried, state, strict=True)))
            return state

        return results, run

    def branch(self, tensors, depth):
        (a,), x, condition, results = (
            self.pick(tensors, 1),
            self.name(),
            self.name(),
            [self.name(), self.name()],
        )
        self.lines += [f"{x} = tensor.extract {a}[%c1] : {T}", f"{condition} = arith.trunci {x} : i32 to i1"]
        self.lines.append(f"{', '.join(results)} = scf.if {condition} -> ({T}, {T}) {{")
        odd = self.block(tensors, depth + 1, "scf.yield")
        self.lines.append("else {")
        even = self.block(tensors, depth + 1, "scf.yield")
        return results, lambda v: (odd if v[a][1] & 1 else even)(dict(v))

    def block(self, tensors, depth, terminator):
        kinds = [self.insert, self.insert, self.add, self.shift] + [self.loop, self.branch] * (depth < 2)
        steps = []
        for _ in range(self.random.randrange(4) if depth else 8):
            steps.append(self.random.choice(kinds)(tensors, depth))
            tensors = tensors + steps[-1][0]
        given = self.pick(tensors, 2)
        self.lines += [f"{terminator} {', '.join(given)} : {T}, {T}", "}"]

        def run(v):
            for names, step in steps:
                v.update(zip(names, step(v), strict=True))
            return [v[name] for name in given]

        return run


@pytest.mark.parametrize("seed", [pytest.param(i, marks=[pytest.mark.full] * (i >= 8)) for i in range(100)])
def test_in_place_matches_value_semantics(compiler, tmp_path, seed):
    program = Program(seed)
    program.lines.append(f"func.func @main(%arg0: {T}, %arg1: {T}) -> ({T}, {T}) {{")
    program.lines += [f"%c{i} = arith.constant {i} : index" for i in range(SIZE)]
    run = program.block(["%arg0", "%arg1"], 0, "return")
    (tmp_path / "program.mlir").write_text("\n".join(program.lines))
    module = compiler.compile(tmp_path / "program.mlir")
    for values in np.random.default_rng(seed).integers(0, 1000, (2, 2, SIZE), np.int32):
        expected = run({f"%arg{i}": array for i, array in enumerate(values)})
        feeds = {f"arg{i}": array for i, array in enumerate(values)}
        module.check(feeds, {f"result{i}": array for i, array in enumerate(expected)})

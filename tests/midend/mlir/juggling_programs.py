"""Writes seeded MLIR programs that hand buffers through loops, branches, selects and calls."""

import random

from random_programs import listed

CELL = "memref<1xi32, strided<[1], offset: ?>>"


class Juggler:
    """A program that passes one-element buffers around in every way. Each holds a number of its own, and @check
    mixes the numbers that it reads into its result."""

    def __init__(self, seed):
        self.random, self.count, self.functions = random.Random(seed), 0, []

    def names(self, count):
        self.count += count
        return [f"%v{self.count - i}" for i in range(count)]

    def some(self, cells, count):
        return [self.random.choice(cells[-4:] if self.random.random() < 0.7 else cells) for _ in range(count)]

    def new(self, cells, depth):
        whole, view, cell, number = self.names(4)
        part = "memref<1xi32, strided<[1], offset: 1>>"
        return [cell], [
            f"{whole} = memref.alloc() : memref<2xi32>",
            f"{view} = memref.subview {whole}[1] [1] [1] : memref<2xi32> to {part}",
            f"{cell} = memref.cast {view} : {part} to {CELL}",
            f"{number} = arith.constant {self.count} : i32",
            f"memref.store {number}, {cell}[%c0] : {CELL}",
        ]

    def read(self, cell):
        """Returns a condition that varies from one time to the next."""
        (condition,) = self.names(1)
        return condition, [f"{condition} = func.call @mix(%sum, {cell}) : (memref<i32>, {CELL}) -> i1"]

    def select(self, cells, depth):
        (condition, lines), (cell,) = self.read(*self.some(cells, 1)), self.names(1)
        return [cell], [*lines, f"{cell} = arith.select {condition}, {listed(self.some(cells, 2))} : {CELL}"]

    def block(self, cells, depth, count, ending):
        lines = []
        kinds = (
            [self.new] * 3 + [self.select] + [self.branch, self.loop, self.repeat, self.call] * (depth < 3)
        )
        for _ in range(self.random.randint(1, 4)):
            made, more = self.random.choice(kinds)(cells, depth + 1)
            cells, lines = cells + made, lines + more
        lines += self.read(*self.some(cells, 1))[1]
        return [*lines, ending.format(listed(self.some(cells, count)), listed([CELL] * count))]

    def branch(self, cells, depth):
        (condition, lines), results = self.read(*self.some(cells, 1)), self.names(self.random.randint(1, 3))
        first, second = (self.block(cells, depth, len(results), "scf.yield {} : {}") for _ in range(2))
        head = f"{listed(results)} = scf.if {condition} -> ({listed([CELL] * len(results))}) {{"
        return results, [*lines, head, *first, "} else {", *second, "}"]

    def carry(self, cells, carried):
        return listed(f"{a} = {b}" for a, b in zip(carried, self.some(cells, len(carried)), strict=True))

    def loop(self, cells, depth):
        count, trips = self.random.randint(1, 3), self.random.choice([0, 1, 4, 5])
        results, carried, (counter,) = self.names(count), self.names(count), self.names(1)
        dialect, bounds = self.random.choice(
            [("scf", f"%c0 to %c{trips} step %c1"), ("affine", f"0 to {trips}")]
        )
        head = (
            f"{listed(results)} = {dialect}.for {counter} = {bounds} iter_args({self.carry(cells, carried)})"
        )
        body = self.block(cells + carried, depth, count, dialect + ".yield {} : {}")
        return results, [f"{head} -> ({listed([CELL] * count)}) {{", *body, "}"]

    def repeat(self, cells, depth):
        tested, results = (self.names(self.random.randint(1, 3)) for _ in range(2))
        given, (before, goes_on, counter, after, last) = self.names(len(results)), self.names(5)
        return results, [
            f"{last}, {listed(results)} = scf.while ({before} = %c0, {self.carry(cells, tested)})",
            f": (index, {listed([CELL] * len(tested))}) -> (index, {listed([CELL] * len(results))}) {{",
            f"{goes_on} = arith.cmpi slt, {before}, %c{self.random.choice([0, 1, 4])} : index",
            *self.block(
                cells + tested, depth, len(results), f"scf.condition({goes_on}) {before}, {{}} : index, {{}}"
            ),
            f"}} do {{ ^bb0({counter}: index, {listed(f'{name}: {CELL}' for name in given)}):",
            f"{after} = arith.addi {counter}, %c1 : index",
            *self.block(cells + given, depth, len(tested), f"scf.yield {after}, {{}} : index, {{}}"),
            "}",
        ]

    def function(self, head, body):
        self.functions += [
            f"{head} {{",
            *(f"%c{i} = arith.constant {i} : index" for i in range(6)),
            *body,
            "}",
        ]

    def call(self, cells, depth):
        results, (first, second) = self.names(self.random.randint(1, 2)), self.names(2)
        name, types = f"@{first[1:]}", listed([CELL] * len(results))
        self.function(
            f"func.func private {name}(%sum: memref<i32>, {first}: {CELL}, {second}: {CELL}) -> ({types})",
            self.block([first, second], depth, len(results), "return {} : {}"),
        )
        called = f"{name}(%sum, {listed(self.some(cells, 2))}) : (memref<i32>, {CELL}, {CELL}) -> ({types})"
        return results, [f"{listed(results)} = func.call {called}"]

    def write(self):
        cells, lines = self.new([], 0)
        for kind in self.random.choices([self.loop, self.repeat, self.branch, self.call], k=3):
            made, more = kind(cells, 1)
            cells, lines = cells + made, lines + more
        lines += [line for cell in self.some(cells, 3) for line in self.read(cell)[1]]
        start = ["%sum = memref.alloca() : memref<i32>", "%zero = arith.constant 0 : i32"]
        start += ["memref.store %zero, %sum[] : memref<i32>"]
        end = ["%result = memref.load %sum[] : memref<i32>", "return %result : i32"]
        self.function("func.func @check() -> i32", start + lines + end)
        return "\n".join(self.functions) + MIX


MIX = f"""
func.func private @mix(%sum: memref<i32>, %cell: {CELL}) -> i1 {{
  %c0 = arith.constant 0 : index
  %factor = arith.constant 1000003 : i32
  %zero = arith.constant 0 : i32
  %old = memref.load %sum[] : memref<i32>
  %number = memref.load %cell[%c0] : {CELL}
  %added = arith.addi %old, %number : i32
  %new = arith.muli %added, %factor : i32
  memref.store %new, %sum[] : memref<i32>
  %is_negative = arith.cmpi slt, %new, %zero : i32
  return %is_negative : i1
}}
"""

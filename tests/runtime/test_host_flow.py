"""Branches, loops, slots and sizes read back, from IR text to a run on each device."""

import random

import numpy as np
import pytest

ROW = "tensor<4xi64>"
SLOT = "memref<i8>"


class Program:
    """A random nest of host ops, written as IR and as Python side by side."""

    def __init__(self, seed):
        self.random, self.ir, self.python = random.Random(seed), [], []
        self.names, self.symbols = 0, []

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def symbol(self):
        self.symbols.append(f"s{len(self.symbols)}")
        return self.symbols[-1]

    def add(self, depth, ir, python=None):
        self.ir.append(ir)
        if python:
            self.python.append("  " * depth + python)

    def combine(self, depth, tensors, counters):
        """With a shift of 0 it may be computed in place."""
        name, (left, right) = self.name(), self.random.choices(tensors[-4:], k=2)
        shift, term = self.random.choice([0, 0, 1]), self.random.choice([*counters, "7"])
        self.add(
            depth,
            f"""%e{name} = tensor.empty() : {ROW}
            %{name} = tw.map outs(%e{name} : {ROW}) {{extents = [4]}} (%i) {{
              %j = tw.index (d0 + {shift}) mod 4 (%i)
              %a = tensor.extract %{left}[%i] : {ROW}
              %b = tensor.extract %{right}[%j] : {ROW}
              %t = tw.index {term}
              %u = arith.index_cast %t : index to i64
              %c = arith.addi %a, %a : i64
              %d = arith.addi %c, %b : i64
              %f = arith.addi %d, %u : i64
              tw.write %f, %e{name}[%i]
            }}""",
            f"{name} = 2 * {left} + np.roll({right}, -{shift}) + {term}",
        )
        tensors.append(name)

    def parity(self, depth, tensor):
        name, symbol = self.name(), self.symbol()
        self.add(
            depth,
            f"""%e{name} = tensor.empty() : tensor<i64>
            %{name} = tw.map outs(%e{name} : tensor<i64>) {{extents = []}} () {{
              %zero = arith.constant 0 : index
              %one = arith.constant 1 : i64
              %a = tensor.extract %{tensor}[%zero] : {ROW}
              %b = arith.andi %a, %one : i64
              tw.write %b, %e{name}[]
            }}
            "tw.read_sizes"(%{name}) {{symbols = [{symbol}]}} : (tensor<i64>) -> ()""",
            f"{symbol} = int({tensor}[0]) % 2",
        )
        return symbol

    def keep(self, depth, slot, tensor):
        self.add(depth, f'"tw.keep"(%{slot}, %{tensor}) : ({SLOT}, {ROW}) -> ()', f"{slot} = {tensor}")

    def fetch(self, depth, slot, tensors):
        name = self.name()
        self.add(depth, f'%{name} = "tw.fetch"(%{slot}) : ({SLOT}) -> {ROW}', f"{name} = {slot}")
        tensors.append(name)

    def new_slots(self, depth, tensors):
        slots = [self.name() for _ in range(self.random.randint(1, 2))]
        for slot in slots:
            self.add(depth, f'%{slot} = "tw.slot"() : () -> {SLOT}')
            self.keep(depth, slot, self.random.choice(tensors))
        return slots

    def region(self, depth, tensors, slots, counters, may_leave):
        tensors = list(tensors)
        self.python.append("  " * depth + "pass")
        for slot in slots[-2:]:
            self.fetch(depth, slot, tensors)
        self.block(depth, tensors, slots, counters, may_leave)
        for slot in slots[-2:]:
            self.keep(depth, slot, self.random.choice(tensors[-3:]))
        self.ir.append('"tw.yield"() : () -> ()')

    def nest(self, depth, tensors, slots, counters):
        slots = slots + self.new_slots(depth, tensors)
        if self.random.random() < 0.6:
            counter, count = self.symbol(), self.random.choice([0, 1, 3, 3])
            self.add(depth, '"tw.loop"() ({', f"for {counter} in range({count}):")
            self.region(depth + 1, tensors, slots, [*counters, counter], True)
            self.ir.append(f"}}) {{count = {count}, symbols = [{counter}]}} : () -> ()")
        else:
            parity = self.parity(depth, tensors[-1])
            self.add(depth, '"tw.branch"() ({', f"if {parity}:")
            self.region(depth + 1, tensors, slots, counters, False)
            self.add(depth, "}, {", "else:")
            self.region(depth + 1, tensors, slots, counters, False)
            self.ir.append(f"}}) {{condition = {parity} - 1}} : () -> ()")
        for slot in slots[-2:]:
            self.fetch(depth, slot, tensors)

    def block(self, depth, tensors, slots, counters, may_leave):
        for _ in range(self.random.randint(1, 4)):
            choice = self.random.random()
            if choice < 0.25 and depth < 2:
                self.nest(depth, tensors, slots, counters)
            elif choice < 0.35 and may_leave:
                parity = self.parity(depth, tensors[-1])
                self.add(
                    depth, f'"tw.leave"() {{condition = {parity} - 1}} : () -> ()', f"if {parity}: break"
                )
            elif choice < 0.45 and slots:
                self.keep(depth, self.random.choice(slots), self.random.choice(tensors))
            elif choice < 0.55 and slots:
                self.fetch(depth, self.random.choice(slots), tensors)
            else:
                self.combine(depth, tensors, counters)

    def write(self):
        tensors = ["x"]
        self.combine(0, tensors, [])
        self.nest(0, tensors, [], [])
        self.block(0, tensors, [], [], False)
        self.results = [*tensors[-3:], tensors[1]]
        symbols = ", ".join(f"#tw.symbol<{symbol}, min = 0>" for symbol in self.symbols)
        types, body = ", ".join([ROW] * len(self.results)), "\n".join(self.ir)
        return f"""module attributes {{tw.symbols = [{symbols}]}} {{
          func.func @main(%x: {ROW}) -> ({types}) {{
            {body}
            return {", ".join("%" + name for name in self.results)} : {types}
          }}
        }}"""

    def expected(self, x):
        names = {"np": np, "x": x}
        exec("\n".join(self.python), names)
        return {f"result{i}": names[name] for i, name in enumerate(self.results)}


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.full) for n in range(4, 40))]
)
def test_random_nests_keep_value_semantics(compiler, tmp_path, seed):
    program, path = Program(seed), tmp_path / "nest.mlir"
    path.write_text(program.write())
    module = compiler.compile(path)
    for x in np.array([[1, 2, 3, 4], [2, 1, 7, 5]]):
        module.check({"arg0": x}, program.expected(x))


def dynamic(symbol):
    return f"tensor<?xi64, #tw.shape<{symbol}>>"


# Gathers 0; 0 1; 0 1 2; ... for as many turns as its input says.
TRIANGLE = f"""
module attributes {{tw.symbols = [#tw.symbol<s0, "the number of turns", min = 0, max = 5000>,
                                  #tw.symbol<s1, min = 0>, #tw.symbol<s2, min = 0>]}} {{
  func.func @main(%turns: tensor<i64>) -> {dynamic("s2")} {{
    "tw.read_sizes"(%turns) {{symbols = [s0]}} : (tensor<i64>) -> () loc("count")
    %slot = "tw.slot"() : () -> {SLOT}
    %none = tensor.empty() : tensor<0xi64>
    "tw.keep"(%slot, %none) : ({SLOT}, tensor<0xi64>) -> ()
    "tw.loop"() ({{
      %length = tw.index s1 + 1
      %empty = tensor.empty(%length) : {dynamic("s1 + 1")}
      %row = tw.map outs(%empty : {dynamic("s1 + 1")}) {{extents = [s1 + 1]}} (%i) {{
        %number = arith.index_cast %i : index to i64
        tw.write %number, %empty[%i]
      }}
      "tw.keep"(%slot, %row) {{appends = 1}} : ({SLOT}, {dynamic("s1 + 1")}) -> ()
      "tw.yield"() : () -> ()
    }}) {{count = s0, symbols = [s1]}} : () -> ()
    "tw.slot_sizes"(%slot) {{symbols = [s2], axes = [0]}} : ({SLOT}) -> ()
    %all = "tw.fetch"(%slot) : ({SLOT}) -> {dynamic("s2")}
    return %all : {dynamic("s2")}
  }}
}}"""


@pytest.fixture
def triangle(compiler, tmp_path):
    (tmp_path / "triangle.mlir").write_text(TRIANGLE)
    return compiler.compile(tmp_path / "triangle.mlir")


def test_a_slot_grows_and_keeps_what_it_holds(triangle):
    for turns in (0, 1, 700):  # the last is more commands than one list holds
        expected = np.array([i for turn in range(turns) for i in range(turn + 1)], np.int64)
        triangle.check({"arg0": np.array(turns)}, {"result0": expected})


def test_a_size_outside_its_range_names_the_node(triangle):
    assert "node 'count': the number of turns is -1, but must be at least 0" in triangle.error(
        {"arg0": np.array(-1)}
    )
    assert "must be at most 5000" in triangle.error({"arg0": np.array(5001)})

"""--load-pass-plugin, on opt and compile."""

import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Graph, normal, tilewright

# x + y becomes x - 2 * y, which is of course wrong.
MISCOMPILE = """
  tw_op *two = ir->create(ir, op, "arith.constant", NULL, 0, ir->type(ir->result(op, 0)));
  ir->set_float(ir, two, "value", 2);
  tw_value *pair[] = {ir->operand(op, 1), ir->result(two, 0)};
  pair[1] = ir->result(ir->create(ir, op, "arith.mulf", pair, 2, ir->type(pair[0])), 0);
  pair[0] = ir->operand(op, 0);
  tw_op *made = ir->create(ir, op, "arith.subf", pair, 2, ir->scalar_type(ir, "f32"));
  ir->replace_uses(ir, ir->result(op, 0), ir->result(made, 0));
  ir->erase(ir, op)
"""
SUM = """func.func @main(%x: f32, %y: f32) -> f32 {
  %0 = arith.addf %x, %y {count = 7, label = "seven", ratio = 7.5} : f32 loc("sum")
  return %0 : f32
}"""


def build(folder, *flags, **macros):
    defined = [f"-D{name}={' '.join(str(value).split())}" for name, value in macros.items()]
    source, path = Path(__file__).with_name("plugin.c"), folder / "plugin.so"
    command = ["cc", "-std=c11", "-shared", "-fPIC", "-fvisibility=hidden", "-I", ROOT / "include"]
    subprocess.run([*command, *defined, *flags, source, "-o", path], check=True)
    return path


def opt(plugin, *flags, status=0):
    plugin.with_name("sum.mlir").write_text(SUM)
    return tilewright(
        "opt", plugin.with_name("sum.mlir"), *flags, "--load-pass-plugin", plugin, status=status
    )


def addition():
    g = Graph()
    g.output(g.op("Add", g.given(normal(37), name="x"), g.given(normal(37, seed=1), name="y"), name="z"))
    return g


def test_opt_runs_a_plugins_pass_only_when_asked(tmp_path):
    plugin = build(tmp_path, BODY=MISCOMPILE)
    assert "Rewrite each sum" in opt(plugin, "--list-passes").stdout
    assert "arith.subf" not in opt(plugin).stdout
    assert "arith.subf" in opt(plugin, "--rewrite").stdout
    assert "arith.subf" in opt(plugin, "--pass-pipeline", "builtin.module(cse,rewrite)").stdout
    assert "'rewrite'" in opt(plugin, "--rewrit", status=2).stderr


def test_compile_runs_it_at_its_place(compiler):
    plugin = build(compiler.folder, BODY=MISCOMPILE, AFTER='"cse#2"')
    g, dumps, load = addition(), compiler.folder / "ir", ("--load-pass-plugin", plugin)
    module = compiler.compile(g, *load, "--dump-ir", dumps)
    module.check(g.feeds, {"z": g.feeds["x"] - 2 * g.feeds["y"]})
    compiler.check(g, flags=(*load, "--disable-pass", "rewrite"))

    before = [path for path in sorted(dumps.glob("*.mlir")) if path.stem.endswith("cse")][1]
    assert 'tw.next_pass = "rewrite"' in before.read_text()
    assert compiler.compile(before, *load).path.read_bytes() == module.path.read_bytes()
    assert "need a plugin" in compiler.error(before)


def test_a_plugin_sees_the_loops_as_they_are_written(tmp_path):
    plugin = build(tmp_path, BODY='ir->set_string(ir, op, "in", ir->name(ir->parent(op)))')
    source = ROOT / "examples" / "plugin" / "loops.mlir"
    assert 'in = "affine.for"' in tilewright("opt", source, "--load-pass-plugin", plugin, "--rewrite").stdout


def test_queries(tmp_path):
    body = """
      int64_t count = 0; double ratio = 0; tw_value *sum = ir->result(op, 0);
      if (!ir->get_int(op, "count", &count) || !ir->get_float(op, "ratio", &ratio)) return "attributes";
      if (ir->get_int(op, "label", &count) || ir->get_string(op, "absent")) return "kinds";
      if (ir->operand(op, 2) || ir->operand(op, -1) || ir->first(op, 0) || ir->name(NULL)) return "ranges";
      if (ir->defining_op(sum) != op || !ir->is_used(sum) || ir->effects(op)) return "values";
      if (ir->effects(ir->next(op)) != TW_EFFECT_PINNED) return "effects";
      ir->set_int(ir, op, ir->get_string(op, "label"), count + (int64_t)(2 * ratio));
      ir->set_string(ir, op, ir->location(op), ir->type_name(ir, ir->type(sum)));
      ir->set_operand(ir, op, 1, ir->argument(ir->parent(op), 0, 0))
    """
    printed = opt(build(tmp_path, BODY=body), "--rewrite").stdout
    assert all(part in printed for part in ("addf %arg0, %arg0", "seven = 22", 'sum = "f32"'))


@pytest.mark.parametrize(
    ("macros", "message"),
    [
        ({"VERSION": 1}, "has version 2; rebuild it"),
        ({"VERSION": 99}, "version 99 of plugin.h"),
        ({"tw_pass_plugin": "other"}, "exports no tw_pass_plugin"),
        ({"BODY": "extern void absent(void); absent()"}, "undefined symbol: absent"),
        ({"NAME": '"cse"'}, "the name is taken"),
        ({"NAME": '"../x"'}, "lower-case letters"),
        ({"AFTER": "NULL"}, "a field that is NULL"),
        ({"AFTER": '"cse#99"'}, "no step of the pipeline"),
        ({"BODY": 'return "it gave up"'}, "the pass 'rewrite' failed: it gave up"),
        ({"BODY": "ir->erase(ir, op)"}, "malformed after rewrite: operand 0 comes from an erased op"),
        ({"BODY": "ir->move_before(ir, ir->parent(op), op)"}, "cannot move into itself"),
        ({"BODY": "ir->erase(ir, op); ir->erase(ir, op)"}, "erase: an op has been erased"),
    ],
)
def test_a_bad_plugin_is_an_error(cpu_compiler, tmp_path, macros, message):
    plugin = build(tmp_path, **macros)
    assert message in cpu_compiler.error(addition(), "--load-pass-plugin", plugin, "--dump-ir", tmp_path)


def test_a_failed_call_returns_to_the_plugin(tmp_path):
    body = 'if (!ir->create(ir, op, "no.such", NULL, 0, NULL)) puts("went on")'
    result = opt(build(tmp_path, "-include", "stdio.h", BODY=body), "--rewrite", status=1)
    assert result.stdout == "went on\n"
    assert "create: there is no op 'no.such'" in result.stderr


def test_a_bad_file_is_an_error(tmp_path):
    plugin = build(tmp_path)
    for content, message in [(plugin.read_bytes()[:3000], "cut short"), (b"text", "not a shared library")]:
        plugin.write_bytes(content)
        assert message in opt(plugin, status=1).stderr
    plugin.unlink()
    assert str(plugin) in opt(plugin, status=1).stderr

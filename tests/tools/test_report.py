"""inspect --report and bench --trace."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from harness import ROOT, Graph, normal, tilewright

HOSTILE = '</script><img src=x onerror="document.title=1"><!--&amp;/*SCRIPT*/'
OLD_MODULE = next((ROOT / "tests" / "compat" / "format-1").glob("*.twm"))


class Page(HTMLParser):
    """Each element as its tag, attributes, text, and the nearest id around it."""

    def __init__(self, text):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        element = {
            "tag": tag,
            "text": "",
            "in": self.open[-1].get("id", self.open[-1]["in"]) if self.open else None,
        }
        self.elements.append(element | dict(attributes))
        if tag not in ("meta", "input", "img"):
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        for element in self.open:
            element["text"] += data

    def find(self, inside, tag):
        return [each for each in self.elements if (each["in"], each["tag"]) == (inside, tag)]

    def text(self, name):
        return next(each["text"] for each in self.elements if each.get("id") == name)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    g = Graph()
    y = x = g.input("x", ["rows", 32])
    for layer in range(4):
        y = g.op("MatMul", y, normal(32, 32, seed=layer), name=f"layer{layer}")
        y = g.op("Relu", y, name=HOSTILE if layer == 1 else None)
    g.output(y, x)
    (folder / "m.onnx").write_bytes(g.model().SerializeToString())
    tilewright("compile", folder / "m.onnx", "-o", folder / "m.twm", "--target", "cuda:sm_80,cpu:native")
    (folder / "m.onnx").unlink()
    flags = [
        "--device",
        "cpu",
        "--dim",
        "rows=64",
        "--runs",
        3,
        "--profile",
        "--json",
        "--trace",
        folder / "trace.json",
    ]
    (folder / "profile.json").write_text(tilewright("bench", folder / "m.twm", *flags).stdout)
    return folder


def report(module, folder, *flags):
    tilewright("inspect", module, "--report", folder / "report.html", *flags)
    return folder / "report.html"


def render(path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *flags, *offline, f"--user-data-dir={path.parent / 'browser'}", path.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert ":CONSOLE" not in result.stderr
    return Page(result.stdout)


def test_the_page_stands_alone_and_names_stay_data(built, tmp_path):
    page = Page(report(built / "m.twm", tmp_path).read_text())
    assert not any(
        each["tag"] in ("img", "link") or "src" in each or "href" in each for each in page.elements
    )
    for target in json.loads(page.text("data"))["targets"]:
        assert target["steps"][1]["nodes"] == f"layer1, {HOSTILE}"
        assert [copy["reason"] for copy in target["notes"]["copies"]] == ["the result is an input"]


def test_a_profile_must_be_of_the_module(built, tmp_path):
    profile, path = (built / "profile.json").read_text(), tmp_path / "profile.json"
    for text, words in [
        (profile.replace("layer2", "another"), "not of this module"),
        (profile.replace('"cpu:', '"gpu:'), "not of this module"),
        (profile.replace('"profile"', '"other"'), "not a profile"),
        (profile[:50], "not a profile"),
    ]:
        path.write_text(text)
        flags = ["--report", tmp_path / "report.html", "--profile", path]
        assert words in tilewright("inspect", built / "m.twm", *flags, status=1).stderr
        assert not (tmp_path / "report.html").exists()


def test_the_trace_nests_each_dispatch_in_its_run(built):
    events = [
        each for each in json.loads((built / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"
    ]
    profile = json.loads((built / "profile.json").read_text())["profile"]
    assert [each["name"] for each in events] == ["run", *(step["nodes"] or "copy" for step in profile)] * 3
    at = end = 0
    for event in events:
        start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
        if event["name"] == "run":
            assert start >= end
            at, end = start, start + length
        else:
            assert at == start <= start + length <= end
            at += length


@pytest.mark.full
def test_a_browser_draws_the_page(built, tmp_path):
    page = render(report(built / "m.twm", tmp_path, "--profile", built / "profile.json"))
    assert not any(each["tag"] == "img" for each in page.elements)
    assert page.find(None, "title")[0]["text"] == "m.twm · Tilewright"
    assert HOSTILE in [each["text"] for each in page.find("kernels", "span")]
    assert len(page.find("kernels", "tr")) == 1 + 5
    assert len(page.find("roofline", "circle")) == 4
    assert len(page.find("slowest", "li")) == 5
    assert "the result is an input" in page.text("copies")
    assert "24 KiB of buffers share 16 KiB" in page.text("memory-hint")
    first, second, third = page.find("memory", "rect")
    assert first["y"] == third["y"] != second["y"]
    assert float(first["x"]) < float(second["x"]) < float(first["x"]) + float(first["width"])
    assert not any(
        "NaN" in str(each) for each in page.elements if each["tag"] in ("rect", "circle", "polyline")
    )


@pytest.mark.full
def test_a_module_without_notes_shows_what_it_has(tmp_path):
    page = render(report(OLD_MODULE, tmp_path))
    assert any(re.match(r"\d+(map|contract)_\d", row["text"]) for row in page.find("kernels", "tr"))
    assert "hidden" in next(each for each in page.elements if each.get("id") == "profile")


def test_a_lookup_moves_only_the_rows_that_it_reads(tmp_path):
    g = Graph()
    g.output(g.op("Gather", normal(2000, 16), g.input("ids", ["batch", "seq"], np.int64)))
    (tmp_path / "m.onnx").write_bytes(g.model().SerializeToString())
    tilewright("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.twm", "--target", "cpu:native")
    flags = ["--device", "cpu", "--dim", "seq=3", "--runs", 1, "--trace", tmp_path / "trace.json"]
    tilewright("bench", tmp_path / "m.twm", *flags)
    lookup = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][-1]
    assert lookup["args"]["bytes"] == 3 * (8 + 2 * 16 * 4)

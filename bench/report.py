"""Measurements, and their Markdown tables and SVG chart."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from xml.sax.saxutils import escape

from engines import CANNOT_OPEN, ENGINES
from suites import NARROW_SUITES, SUITES
from tables import table

PEERS = ("onnxruntime", "openvino", "openvino-default", "openblas")
COLOURS = {
    "tilewright": "#d9480f",
    "tilewright-ep": "#f59f66",
    "onnxruntime": "#4c78a8",
    "openvino": "#8fb8de",
    "iree": "#9aa0a6",
}


@dataclass
class Measurement:
    suite: str
    case: str
    engine: str
    threads: int
    gflop: float
    failure: str = ""  # where this is set, the figures below mean nothing
    relative_error: float = 0
    runs: int = 0
    median_ms: float = 0
    spread: float = 0  # the interquartile range over the median
    peak_gflops: float = 0
    startup_ms: float = 0
    first_run_ms: float = 0
    peak_mib: float = 0  # resident, above what the process held before it opened the model
    compile_s: float = 0
    dispatches: int = 0
    size_ratio: float = 0  # the module's size over the model's
    in_mean: bool = True

    @property
    def share_of_peak(self) -> float:
        return 1e3 * self.gflop / self.median_ms / self.peak_gflops


Row = dict[str, Measurement]  # one case at one thread count, by engine


def rows_of(measurements: list[Measurement], suite: str, threads: int) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for each in measurements:
        if (each.suite, each.threads) == (suite, threads):
            rows.setdefault(each.case, {})[each.engine] = each
    return rows


def speedup(row: Row, engine: str = "tilewright", against: tuple[str, ...] = PEERS) -> float | None:
    """Over the fastest of `against`."""
    times = {name: each.median_ms for name, each in row.items() if not each.failure}
    others = [times[name] for name in against if name in times]
    return min(others) / times[engine] if others and engine in times else None


def figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


Column = tuple[str, Callable[[Row], str]]


def column(heading: str, engine: str, cell: Callable[[Measurement], str]) -> Column:
    def shown(row: Row) -> str:
        if failure := row[engine].failure:
            return CANNOT_OPEN if failure.startswith(CANNOT_OPEN) else "failed"
        return cell(row[engine])

    return heading, shown


def per_engine(engines: list[str], unit: str, cell: Callable[[Measurement], str]) -> list[Column]:
    return [column(f"{ENGINES[engine].title}, {unit}", engine, cell) for engine in engines]


def tabulate(rows: dict[str, Row], columns: list[Column]) -> str:
    cells = [[case, *(cell(row) for _, cell in columns)] for case, row in rows.items()]
    return table(["", *(heading for heading, _ in columns)], cells, "---:")


def ratio(value: float | None) -> str:
    return f"{value:.2f}x" if value else ""


def time_table(rows: dict[str, Row], engines: list[str], is_narrow: bool) -> str:
    columns: list[Column] = [("GFLOP", lambda row: figure(row[engines[0]].gflop))]
    columns += per_engine(engines, "ms", lambda each: f"{figure(each.median_ms)} ({each.spread:.0%})")
    if is_narrow:
        columns += per_engine(engines, "error", lambda each: f"{each.relative_error:.2e}")
    if "tilewright" not in engines:
        return tabulate(rows, columns)
    if is_narrow:
        columns.append(column("Module / model size", "tilewright", lambda each: ratio(each.size_ratio)))
    else:
        columns.append(column("Share of FMA peak", "tilewright", lambda each: f"{each.share_of_peak:.0%}"))
    if dynamic := {"tilewright-dynamic"}.intersection(engines):
        columns.append(("Dynamic / fixed", lambda row: ratio(speedup(row, against=tuple(dynamic)))))
        columns.append(column("First run at the length, ms", min(dynamic), lambda m: figure(m.first_run_ms)))
    if "tilewright-ep" in engines:
        columns.append(("Plugin / own", lambda row: ratio(speedup(row, against=("tilewright-ep",)))))
    if any(map(speedup, rows.values())):
        columns.append(("Speed-up", lambda row: ratio(speedup(row))))
    included = [row for row in rows.values() if row["tilewright"].in_mean]
    gains = [gain for row in included if (gain := speedup(row))]
    if not gains:
        return tabulate(rows, columns)
    return (
        f"{tabulate(rows, columns)}\n\n"
        f"Geometric mean against the faster peer, over {len(gains)} of {len(included)} cases: "
        f"**{ratio(statistics.geometric_mean(gains))}**. The least is **{ratio(min(gains))}**."
    )


def cost_tables(rows: dict[str, Row], engines: list[str]) -> list[str]:
    running = per_engine(engines, "start-up ms", lambda each: figure(each.startup_ms))
    running += per_engine(engines, "peak MiB", lambda each: figure(each.peak_mib))
    compilers = [engine for engine in engines if ENGINES[engine].compiles]
    compiling = per_engine(compilers, "compile s", lambda each: figure(each.compile_s))
    if "tilewright" in engines:
        compiling.append(column("Dispatches", "tilewright", lambda each: str(each.dispatches)))
    compiling += per_engine(engines, "error", lambda each: f"{each.relative_error:.0e}")
    return [tabulate(rows, running), tabulate(rows, compiling)]


def markdown(machine: dict[str, str], measurements: list[Measurement]) -> str:
    parts = [
        "\n".join(f"- {key}: {value}" for key, value in machine.items()),
        "Times are medians, with the interquartile range in brackets. Start-up is opening the model and "
        "the first run, less a steady run. Memory is the peak above the process's size before opening. "
        "Errors are relative, in the L2 norm, against ONNX Runtime with its graph optimizations off. "
        "Where a suite quantizes a model, they are against the f32 model.",
    ]
    for suite in dict.fromkeys(each.suite for each in measurements):
        for index, threads in enumerate(dict.fromkeys(each.threads for each in measurements)):
            rows = rows_of(measurements, suite, threads)
            engines = list(next(iter(rows.values())))
            peak = max(each.peak_gflops for row in rows.values() for each in row.values())
            parts.append(f"### {SUITES[suite]}: {counted(threads)}")
            parts += [f"FMA peak: up to {peak:.0f} GFLOP/s"] if peak else []
            parts.append(time_table(rows, engines, suite in NARROW_SUITES))
            if suite in ("models", "zoo") and index == 0:
                parts += cost_tables(rows, engines)
    failures = [f"- {m.case}, {ENGINES[m.engine].title}: {m.failure}" for m in measurements if m.failure]
    if failures:
        parts += ["### Failures", "\n".join(dict.fromkeys(failures))]
    return "\n\n".join(parts) + "\n"


def label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def bar(x: float, y: float, width: float, engine: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="11" fill="{COLOURS[engine]}"/>'


def chart(measurements: list[Measurement]) -> str:
    """The batch-1 suite, a panel for each thread count: every engine's speed over the faster peer's."""
    margin, panel, top, pitch = 230, 330, 80, 13
    panels = {each.threads: rows_of(measurements, "models", each.threads) for each in measurements}
    engines = list(dict.fromkeys(each.engine for each in measurements if each.suite == "models"))
    cases = list(next(iter(panels.values())))
    group = pitch * len(engines) + 10
    width, height = max(margin + panel * len(panels), 130 * len(engines) + 220), top + group * len(cases) + 10
    gains = [speedup(row) or 1 for rows in panels.values() for row in rows.values()]
    unit = (panel - 60) / max(1, *gains)

    shapes = [label(margin, 20, "Speed relative to the faster peer (longer is better)", 'font-weight="bold"')]
    for index, engine in enumerate(engines):
        x = margin + 130 * index
        shapes += [bar(x, 31, 11, engine), label(x + 16, 41, ENGINES[engine].title)]
    for index, case in enumerate(cases):
        shapes.append(label(margin - 10, top + group * (index + 0.5), case, 'text-anchor="end"'))
    for index, (threads, rows) in enumerate(panels.items()):
        x = margin + panel * index
        shapes.append(label(x, top - 10, counted(threads), 'font-weight="bold"'))
        shapes.append(f'<path d="M{x + unit:.0f} {top - 4}V{height - 14}" stroke="#ddd"/>')
        for place, row in enumerate(rows.values()):
            for slot, engine in enumerate(engines):
                y, gain = top + group * place + pitch * slot, speedup(row, engine) or 0
                shapes.append(bar(x, y, unit * gain, engine))
                shapes.append(label(x + unit * gain + 4, y + 10, ratio(gain) or "none", 'font-size="10"'))
    size = f'viewBox="0 0 {width} {height}" width="{width}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])

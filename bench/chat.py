"""Times chat models in tokens per second, in turns with ONNX Runtime, its GenAI, and llama.cpp and its forks.

Writes chat.md. Exits with 1 if an engine fails, or if the perplexity is not within 0.5% of ONNX Runtime's.
"""

import argparse
import contextlib
import importlib.util
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from bindings import BUILD, COMMAND, EngineError, compile_module, execute
from chat_models import PRETRAINED, fetch_chat, sample_text
from chat_worker import Job, start_worker
from cpu import count, counts, describe_machine
from models import UnavailableError, model_bytes
from tables import table
from worker import Worker, time_runs

ALL_LOGITS, LAST_LOGITS, PLAIN_PEER = (
    "Tilewright, all logits",
    "Tilewright, last logits",
    "ONNX Runtime, plain loop",
)
SCORED_TOKENS, PERPLEXITY_LIMIT = 2048, 0.005
MIB = 1 << 20
Rates = tuple[float, float]  # tokens per second, of the prompt and of generation


@dataclass(frozen=True)
class Subject:
    folder: Path
    gguf: Path | None
    text: list[int]  # enough tokens for any prompt


class LlamaBench:
    """The first turn tries both kinds of attention, and the later ones take each phase's faster kind."""

    def __init__(self, program: Path, gguf: Path, job: Job) -> None:
        self.command = (program, "-m", gguf, "-t", job.threads, "-r", 1, "-o", "json")
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout
        prompt = len(job.prompt)
        after = (
            ("-n", 0, "-gp", f"{prompt},{job.more}")
            if "-gp" in usage.split()
            else ("-n", job.more, "-d", prompt)
        )
        self.phases = [("-p", prompt, "-n", 0), ("-p", 0, *after)]
        self.kinds = [[0, 1], [0, 1]]

    def rate(self, phase: int) -> float:
        runs = {kind: execute(*self.command, *self.phases[phase], "-fa", kind) for kind in self.kinds[phase]}
        rate, kind = max(
            (json.loads(run[run.index("[\n") :])[0]["avg_ts"], kind) for kind, run in runs.items()
        )
        self.kinds[phase] = [kind]
        return float(rate)

    def take_turn(self) -> Rates:
        return self.rate(0), self.rate(1)


def worker_turn(worker: Worker, job: Job) -> Rates:
    reply = worker.take_turn(0)
    return 1e3 * len(job.prompt) / reply["prompt_ms"], 1e3 * job.more / sum(reply["token_ms"])


def take_turns(entrants: dict[str, Callable[[], Rates]], rounds: int) -> dict[str, Rates]:
    """The medians. Each round starts with another engine."""
    titles = list(entrants)
    taken: dict[str, list[Rates]] = {title: [] for title in titles}
    for first in range(rounds):
        for title in np.roll(titles, -first).tolist():
            taken[title].append(entrants[title]())
            print(f"{title}: {taken[title][-1][0]:.0f} and {taken[title][-1][1]:.1f}", file=sys.stderr)
    return {
        title: (median(p for p, _ in turns), median(g for _, g in turns)) for title, turns in taken.items()
    }


def compare(
    jobs: dict[str, Job], gguf: Path | None, options: argparse.Namespace
) -> tuple[dict[str, Rates], dict[str, float]]:
    """The rates, and the perplexities of the jobs that ask for one."""
    entrants: dict[str, Callable[[], Rates]] = {}
    perplexities = {}
    with contextlib.ExitStack() as workers:
        for title, job in jobs.items():
            worker = workers.enter_context(contextlib.closing(start_worker(job)))
            prepared = worker.reply()
            if job.scored:
                perplexities[title] = prepared["perplexity"]
            entrants[title] = partial(worker_turn, worker, job)
        for title, program in options.llama_bench:
            if gguf:
                entrants[title] = LlamaBench(program, gguf, jobs[LAST_LOGITS]).take_turn
        return take_turns(entrants, options.rounds), perplexities


def rate_table(rates: dict[str, Rates]) -> str:
    rows = []
    for title, own in rates.items():
        ratios = rates[ALL_LOGITS][0] / own[0], rates[LAST_LOGITS][0] / own[0], rates[LAST_LOGITS][1] / own[1]
        is_peer = title not in (ALL_LOGITS, LAST_LOGITS)
        rows.append(
            [title, f"{own[0]:,.0f}", f"{own[1]:.1f}", *(f"{x:.2f}x" if is_peer else "" for x in ratios)]
        )
    speedups = ["Speed-up: prompt, all logits", "Prompt, last logits", "Generation"]
    return table(["Tokens per second", "Prompt", "Generation", *speedups], rows, "---:")


def reading_ms(size: int, threads: int) -> float:
    """The least time in which so many threads read so many bytes."""
    parts = np.array_split(np.ones(size // 4, np.int32), threads)
    with ThreadPoolExecutor(threads) as pool:
        return min(time_runs(lambda: list(pool.map(np.max, parts)), 0.3, least=5))


def cache_bytes(module: Path, length: int) -> int:
    outputs = json.loads(execute(COMMAND, "inspect", module, "--json"))["outputs"]
    presents = (each for each in outputs if each["name"].startswith("present"))
    return sum(np.dtype(x["dtype"]).itemsize * x["shape"][1] * length * x["shape"][3] for x in presents)


def long_context_row(job: Job) -> list[str]:
    """In a process of its own, whose peak holds nothing else."""
    with contextlib.closing(start_worker(job)) as worker:
        worker.reply()
        reply = worker.take_turn(0)
    size = model_bytes(Path(job.folder, "model.onnx")) + cache_bytes(
        Path(job.module), len(job.prompt) + job.more
    )
    token, reading, peak = median(reply["token_ms"]), reading_ms(size, job.threads), reply["peak_mib"]
    times = f"{token:.2f}", f"{reading:.2f}", f"{token / reading:.2f}x"
    return [str(job.threads), *times, f"{peak:.0f}", f"{size / MIB:.0f}", f"{peak * MIB / size:.2f}x"]


def measure(subject: Subject, options: argparse.Namespace, scratch: Path) -> tuple[list[str], float]:
    """The paragraphs of a report, and how far the perplexity is from ONNX Runtime's."""
    model, text = subject.folder / "model.onnx", subject.text
    whole = compile_module(model, scratch / "all.twm", "cpu:native")
    last = compile_module(model, scratch / "last.twm", "cpu:native", "--keep-last", "logits")
    paragraphs, long_rows, perplexities = [f"## {subject.folder.name}"], [], dict[str, float]()
    for threads in options.threads:
        job = Job(
            "tilewright", str(subject.folder), str(last), threads, text[: options.prompt], options.more, []
        )
        scored = text[:SCORED_TOKENS] if threads == options.threads[-1] else []
        jobs = {
            ALL_LOGITS: replace(job, module=str(whole), scored=scored),
            LAST_LOGITS: job,
            PLAIN_PEER: replace(job, engine="onnxruntime", scored=scored),
        }
        if (subject.folder / "genai_config.json").exists() and importlib.util.find_spec("onnxruntime_genai"):
            jobs["ONNX Runtime GenAI"] = replace(job, engine="genai")
        rates, perplexities = compare(jobs, subject.gguf, options)
        paragraphs += [f"Threads: {threads}", rate_table(rates)]
        long_rows.append(long_context_row(replace(job, prompt=text[: options.context])))
    times = [f"A token after {options.context:,}, ms", "Reading weights and cache, ms", "Ratio"]
    paragraphs.append(
        table(["Threads", *times, "Peak, MiB", "Weights and cache, MiB", "Ratio"], long_rows, "---:")
    )
    ours, theirs = perplexities[ALL_LOGITS], perplexities[PLAIN_PEER]
    paragraphs.append(
        f"The perplexity is {ours:.3f}, and ONNX Runtime's {theirs:.3f} ({ours / theirs - 1:+.2%})."
    )
    return paragraphs, abs(ours / theirs - 1)


def named_program(text: str) -> tuple[str, Path]:
    title, path = text.split("=", 1)
    return title, Path(path).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=["smollm2-135m"],
        metavar="MODEL[=GGUF]",
        help=f"a folder that GenAI's builder wrote, or one of {', '.join(PRETRAINED)}; llama.cpp needs the GGUF file",
    )
    add(
        "--llama-bench",
        type=named_program,
        action="append",
        default=[],
        metavar="TITLE=PATH",
        help="a build to time",
    )
    add("--threads", type=counts, default="1,2", help="thread counts")
    add("--rounds", type=count, default=3, help="turns for each engine")
    add("--prompt", type=count, default=512, help="tokens in the prompt")
    add("--more", type=count, default=64, help="tokens generated after it")
    add("--context", type=count, default=4096, help="tokens in the long conversation")
    add("--output", type=Path, default=BUILD / "bench", help="the folder for the results")
    return parser.parse_args()


def main() -> int:
    options, errors = parse_options(), []
    try:
        machine = describe_machine(["onnxruntime"]) | {"command": shlex.join(sys.argv)}
        report = ["\n".join(f"- {key}: {value}" for key, value in machine.items())]
        for name, _, gguf in (each.partition("=") for each in options.models):
            folder = fetch_chat(name) if name in PRETRAINED else Path(name)
            text = sample_text(folder, max(SCORED_TOKENS, options.prompt, options.context))
            with tempfile.TemporaryDirectory() as scratch:
                paragraphs, error = measure(
                    Subject(folder, Path(gguf) if gguf else None, text), options, Path(scratch)
                )
            report += paragraphs
            errors.append(error)
            options.output.mkdir(parents=True, exist_ok=True)
            (options.output / "chat.md").write_text("\n\n".join(report) + "\n")
    except (OSError, UnavailableError, EngineError) as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    print("\n\n".join(report))
    return int(not all(error <= PERPLEXITY_LIMIT for error in errors))


if __name__ == "__main__":
    sys.exit(main())

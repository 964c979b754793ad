"""The parts of gpu_check.py that time something: which jobs each has, and its table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_jobs import OURS, Job, Outcome, run_jobs
from tables import table

# A "matmul" has both operands as inputs, a "transposed" one has the second as N x K, and a "linear" has a weight.
MATMULS = [
    *(("matmul", [size] * 3) for size in (4096, 8192, 1024)),
    *(("linear", sizes) for sizes in ([4096, 3072, 768], [128, 768, 3072], [4096, 50257, 768])),
    ("matmul", [1000, 1001, 1003]),
]
F32_MATMULS = [("matmul", [4096] * 3), ("matmul", [2048] * 3), ("linear", [4096, 3072, 768])]
# The matrix is larger than any card's L2 cache.
ROWS = [(name, [rows, 8192, 8192]) for rows in (1, 4, 16) for name in ("linear", "matmul", "transposed")]
ATTENTIONS = [
    (name, sizes)
    for sizes in ([4, 16, 4096, 128], [4, 32, 4096, 64], [32, 12, 512, 64])
    for name in ("causal attention", "attention")
]
QUANTIZED_MODELS = ["ResNet-50", "BERT-base"]

Figures = dict[str, float]
Column = tuple[str, Callable[[Figures], str]]


@dataclass
class Section:
    lines: list[str]
    passed: bool


@dataclass(frozen=True)
class Part:
    """What every part is given."""

    base: Job
    models: list[str]
    batches: list[int]  # empty for those that suit the device
    deadline: float
    logs: Path

    @property
    def older_code(self) -> list[str]:
        """On Hopper, and on Intel's and AMD's matrix units, the code that other cards run is timed too."""
        plain = f"{self.base.kind}:plain"
        if self.base.precision == "f32":
            return []
        if self.base.is_portable:
            return [plain] * (not self.base.target.startswith(plain))
        return ["sm_80"] * (self.base.target == "cuda:sm_90a")

    def run(self, jobs: list[Job]) -> list[Outcome]:
        return run_jobs(jobs, self.deadline, self.logs)


def figure(heading: str, name: str, layout: str = ".3f") -> Column:
    return heading, lambda figures: format(figures[name], layout) if name in figures else "-"


def speed(heading: str, peer: str, own: str = OURS, layout: str = ".2f") -> Column:
    def cell(figures: Figures) -> str:
        return format(figures[peer] / figures[own], layout) if {peer, own} <= figures.keys() else "-"

    return heading, cell


def build_columns(job: Job) -> list[Column]:
    columns = [figure("Error", f"{OURS} error", ".1e"), *[figure("ms", OURS)] * job.timed]
    for name in job.other_builds:
        columns += [
            figure(f"{name} error", f"{name} error", ".1e"),
            *[figure(f"{name} ms", name)] * job.timed,
        ]
    return columns


def tabulate(
    title: str, sizes: str, jobs: list[Job], outcomes: list[Outcome], columns: list[Column]
) -> Section:
    header = ["Work", sizes, "Check", *(heading for heading, _ in columns)]
    rows = [
        [
            job.name,
            " x ".join(map(str, job.sizes)),
            each.verdict(),
            *(cell(each.figures) for _, cell in columns),
        ]
        for job, each in zip(jobs, outcomes, strict=True)
    ]
    return Section([f"## {title}", "", table(header, rows)], all(each.verdict() == "ok" for each in outcomes))


def kernels(part: Part, title: str, sizes: str, cases: list[tuple[str, list[int]]], peer: str) -> Section:
    base = replace(part.base, other_builds=part.older_code)
    jobs = [replace(base, name=name, sizes=each) for name, each in cases]
    columns = build_columns(base)
    if base.has_peers:
        columns.append(figure(f"{peer} ms", "eager"))
        columns += [
            speed(f"{name}, of that speed", "eager", name, ".0%") for name in [OURS, *base.other_builds]
        ]
    return tabulate(title, sizes, jobs, part.run(jobs), columns)


def fitting(
    part: Part, cases: list[tuple[str, list[int]]], tiny: list[int], most: int
) -> list[tuple[str, list[int]]]:
    """An OpenCL or Vulkan GPU is often an integrated one, and takes no size above `most`."""
    if part.base.tiny:
        return [(name, tiny) for name in dict(cases)]
    return [(name, sizes) for name, sizes in cases if not part.base.is_portable or max(sizes) <= most]


def matmul(part: Part) -> Section:
    return kernels(part, "Matmul in f16", "M x N x K", fitting(part, MATMULS, [33, 72, 40], 4096), "PyTorch")


def f32(part: Part) -> Section:
    part = replace(part, base=replace(part.base, precision="f32"))
    cases = fitting(part, F32_MATMULS, [33, 72, 40], 4096)
    return kernels(part, "Matmul in f32", "M x N x K", cases, "PyTorch without TF32")


def choices(part: Part) -> Section:
    """Each of Hopper's columns beside the default shows whether that default is right."""
    others = ["No clusters", "No TMA stores", "TMA stores", "sm_80", "sm_80 in 128 x 128"] * len(
        part.older_code
    )
    base = replace(part.base, other_builds=others)
    cases = [(name, [size] * 3) for name in ("matmul", "linear") for size in (4096, 8192)]
    jobs = [replace(base, name=name, sizes=sizes) for name, sizes in fitting(part, cases, [128] * 3, 4096)]
    return tabulate("Other schedules in f16", "M x N x K", jobs, part.run(jobs), build_columns(base))


def rows(part: Part) -> Section:
    return kernels(part, "Few rows in f16", "M x N x K", fitting(part, ROWS, [3, 256, 128], 8192), "PyTorch")


def attention(part: Part) -> Section:
    cases = fitting(part, ATTENTIONS, [1, 2, 40, 32], 512)
    return kernels(part, "Attention in f16", "Batch x heads x length x width", cases, "PyTorch's fastest")


def batches(part: Part) -> list[int]:
    return part.batches or ([2] if part.base.tiny else [1, 8] if part.base.is_portable else [1, 32])


def models(part: Part) -> Section:
    base = replace(part.base, other_builds=["Any batch", *part.older_code])
    jobs = [replace(base, name=name, sizes=[batch]) for batch in batches(part) for name in part.models]
    outcomes = part.run(jobs + [replace(job, torch_compile=True) for job in jobs if job.has_peers])
    ours, peers = outcomes[: len(jobs)], outcomes[len(jobs) :]
    for outcome, peer in zip(ours, peers, strict=False):
        outcome.figures |= peer.figures
    columns = build_columns(base)
    if base.has_peers:
        columns += [figure("Eager ms", "eager"), figure("torch.compile ms", "compiled")]
        columns += [speed(f"{name}, speed-up", "compiled", name) for name in [OURS, *base.other_builds]]
    section = tabulate("Models in f16", "Batch", jobs, ours, columns)
    for problem in dict.fromkeys(peer.problem for peer in peers if peer.problem):
        section.lines += ["", f"torch.compile: {problem}"]
    return section


def quantized(part: Part) -> Section:
    base = replace(part.base, other_builds=["Static int8", "Dynamic int8"], sizes=batches(part)[-1:])
    jobs = [replace(base, name=name) for name in QUANTIZED_MODELS if name in part.models]
    base = replace(base, other_builds=[*base.other_builds, "fp8"])
    jobs.append(replace(base, name="two layers", sizes=[64, 128] if base.tiny else [4096, 4096]))
    columns = build_columns(base)
    columns += [speed(f"{name}, speed-up over f16", OURS, name) for name in base.other_builds if base.timed]
    section = tabulate("Quantized models", "Batch, or rows x width", jobs, part.run(jobs), columns)
    section.lines += [
        "",
        "A quantized file's error may exceed by half that of ONNX Runtime on the same file.",
    ]
    return section


def chat(part: Part) -> Section:
    base = replace(part.base, worker="gpu_llama.py", sizes=[8, 2] if part.base.tiny else [512, 64])
    jobs = [replace(base, name=form) for form in ("f16", "int4")]
    columns = build_columns(base)
    if base.timed:
        columns += [figure("GB/s", "gigabytes", ".0f"), figure("Of the card's bandwidth", "share", ".0%")]
        columns.append(figure("Prompt, tokens a second", "prompt", ".0f"))
    section = tabulate("A token of a Llama of 1B parameters", "Prompt x more", jobs, part.run(jobs), columns)
    section.lines += ["", "The errors are against the same file on the CPU."]
    return section


def start_up(part: Part) -> Section:
    jobs = [replace(part.base, name="ResNet-50", sizes=[1], worker="gpu_start.py")]
    columns = [figure(f"{name} error", f"{name} error", ".1e") for name in ("cubins", "PTX")]
    if part.base.timed:
        columns += [figure(f"{name}, ms", name, ".0f") for name in ("cubins", "PTX", "A single Relu")]
    section = tabulate("Opening and the first run", "Batch", jobs, part.run(jobs), columns)
    section.lines += [
        "",
        "Each is a whole process, with the driver's cache off. The Relu shows the driver's own start.",
    ]
    return section

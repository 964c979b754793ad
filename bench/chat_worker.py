"""The worker of chat.py: one engine with one chat model open. A turn is a prompt and the tokens after it."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bindings import BUILD
from chat_models import Conversation, in_chunks, perplexity
from cpu_worker import memory_mib
from worker import Reply, Worker, serve, serve_or_fail, time_ms

Steps = tuple[Callable[[], object], Callable[[], object]]  # to read the prompt, and to generate a token


@dataclass(frozen=True)
class Job:
    engine: str  # tilewright, onnxruntime or genai
    folder: str
    module: str  # Tilewright's
    threads: int
    prompt: list[int]
    more: int
    scored: list[int]  # the text whose perplexity is wanted, if any


def start_worker(job: Job) -> Worker:
    path = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))
    quiet = {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    return Worker([__file__, json.dumps(asdict(job))], os.environ | quiet, pauses=True)


def open_session(job: Job, package: Any) -> Any:
    options = package.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = job.threads, 1
    path = job.module if job.engine == "tilewright" else Path(job.folder, "model.onnx")
    return package.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def plain_loop(job: Job, session: Any) -> Steps:
    conversation, newest = Conversation(session, Path(job.folder)), [0]

    def read(tokens: list[int]) -> None:
        for chunk in in_chunks(tokens):
            newest[0] = int(conversation.feed(chunk)[-1].argmax())

    return partial(read, job.prompt), partial(read, newest)


def open_genai(job: Job, genai: Any) -> Any:
    config = genai.Config(job.folder)
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": job.threads}}}})
    )
    return genai.Model(config)


def genai_loop(job: Job, genai: Any, model: Any) -> Steps:
    length = len(job.prompt) + job.more + 2  # so that it neither ends early nor is done
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=length, min_length=length, do_sample=False)
    generator = genai.Generator(model, parameters)

    def read() -> None:
        generator.append_tokens(job.prompt)
        generator.generate_next_token()  # the first one only chooses among the prompt's logits

    return read, generator.generate_next_token


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    package = importlib.import_module("onnxruntime_genai" if job.engine == "genai" else job.engine)
    resident, prepared = memory_mib("VmRSS"), {}
    if job.engine == "genai":
        begin = partial(genai_loop, job, package, open_genai(job, package))
    else:
        session = open_session(job, package)
        begin = partial(plain_loop, job, session)
        if job.scored:
            conversation = Conversation(session, Path(job.folder))
            prepared["perplexity"] = perplexity(conversation, job.scored, max(1, len(job.scored) - job.more))
            del conversation

    def take_turn(_: float) -> Reply:
        read, generate = begin()
        prompt_ms = time_ms(read)
        token_ms = [time_ms(generate) for _ in range(job.more)]
        return {"prompt_ms": prompt_ms, "token_ms": token_ms, "peak_mib": memory_mib("VmHWM") - resident}

    serve(prepared, take_turn)


if __name__ == "__main__":
    serve_or_fail(main)

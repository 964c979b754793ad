"""A workload in a process of its own, so that a fault or a hang costs only that one.

It prepares, and prints a line of JSON. Then each line on its input gives it a turn with the machine to
itself, which it answers with another line.
"""

import itertools
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from bindings import EngineError

Reply = dict[str, Any]
Clock = Callable[[], float]


class Worker:
    """The parent's end of a Python process.

    One that `pauses` is stopped between its turns, since an idle thread pool spins. Any other leads a
    group of processes, which all end when it is closed.
    """

    def __init__(
        self, arguments: list[str], environment: dict[str, str], log: Path | None = None, pauses: bool = False
    ) -> None:
        self.log, self.pauses = log, pauses
        with log.open("w") if log else nullcontext() as errors:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                start_new_session=not pauses,
            )
        self.unread = b""

    def read_line(self, deadline: float | None) -> str | None:
        """The next line; empty once the process has ended, and None if the time runs out first."""
        assert self.process.stdout
        while b"\n" not in self.unread:
            seconds = None if deadline is None else max(0, deadline - time.monotonic())
            if not select.select([self.process.stdout], [], [], seconds)[0]:
                return None
            if not (more := self.process.stdout.read(1 << 16)):
                break
            self.unread += more
        line, end, self.unread = self.unread.partition(b"\n")
        return (line + end).decode(errors="replace")

    def reply(self, deadline: float | None = None) -> Reply:
        line = self.read_line(deadline)
        if line is None:
            raise EngineError("out of time")
        if not line:
            said = self.log.read_text(errors="replace").strip().splitlines() if self.log else []
            raise EngineError(said[-1] if said else f"the process ended with status {self.process.wait()}")
        if self.pauses:
            self.process.send_signal(signal.SIGSTOP)
        reply: Reply = json.loads(line)
        if "failure" in reply:
            raise EngineError(reply["failure"])
        return reply

    def take_turn(self, seconds: float, deadline: float | None = None) -> Reply:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{seconds}\n".encode())
        return self.reply(deadline)

    def close(self) -> None:
        with self.process, suppress(ProcessLookupError):
            if self.pauses:
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)


def serve(prepared: Reply, take_turn: Callable[[float], Reply], turns: int | None = None) -> None:
    """The worker's end."""
    print(json.dumps(prepared), flush=True)
    for line in itertools.islice(sys.stdin, turns):
        print(json.dumps(take_turn(float(line))), flush=True)


def serve_or_fail(main: Callable[[], None]) -> None:
    try:
        main()
    except Exception as error:  # every engine has its own kinds
        print(json.dumps({"failure": " ".join(str(error).split())[:300]}), flush=True)


def time_ms(run: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    start = clock()
    run()
    return 1e3 * (clock() - start)


def time_runs(
    run: Callable[[], object], seconds: float, least: int = 1, clock: Clock = time.perf_counter
) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        times.append(time_ms(run, clock))
    return times

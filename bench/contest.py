"""What the benchmarks of frameworks share. Each is a script that starts itself once for each entrant."""

import argparse
import json
import sys
from collections.abc import Callable, Collection

from bindings import EngineError
from cpu import count, list_of, take_turns
from report import Measurement
from worker import Worker, serve_or_fail


def time_in_turns(
    entrants: list[tuple[Worker, Measurement]], options: argparse.Namespace
) -> list[Measurement]:
    take_turns(entrants, options.rounds, options.seconds)
    for _, each in entrants:
        if each.failure:
            raise EngineError(f"{each.engine} failed on {each.case}: {each.failure}")
    return [each for _, each in entrants]


def hold_contest(
    description: str | None,
    names: Collection[str],
    work: Callable[..., None],
    measure: Callable[[str, argparse.Namespace], list[Measurement]],
    report: Callable[[list[list[Measurement]]], str],
) -> int:
    """The script's main function. In an entrant's process, it calls `work` with the JSON list after --work."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--models", type=list_of(names), default=",".join(names), help="the models to time")
    add("--threads", type=count, default=2, help="the number of threads")
    add("--rounds", type=count, default=9, help="turns for each entrant")
    add("--seconds", type=float, default=0.5, help="the length of a turn, which has at least one timed run")
    add("--work", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        serve_or_fail(lambda: work(*options.work))
        return 0
    try:
        print(report([measure(name, options) for name in options.models]))
    except EngineError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0

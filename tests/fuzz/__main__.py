"""Run many random graphs, and print each one that fails."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx.printer

from fuzz.compare import BATCH, check_exact_graphs, check_graphs
from fuzz.exact_graphs import ExactGraph, make_exact_model
from fuzz.graphs import Graph, make_model
from fuzz.partitions import check_partitions
from harness.build import Build
from harness.client import Kiln
from harness.daemon import Daemon


def fault_of(
    check: Callable[[Kiln, range], object], build: Build, daemon: Daemon, seeds: range
) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            check(Kiln(build.kiln, daemon.address, Path(folder)), seeds)
        except Exception as error:  # ONNX Runtime's errors have no common base
            return str(error)
    return None


def report(
    attempt: Callable[[range], str | None], seeds: range, fault: str, is_exact: bool
) -> None:
    """Print the smallest run of seeds that fails."""
    middle = len(seeds) // 2
    for half in (seeds[:middle], seeds[middle:]) if middle else ():
        if narrower := attempt(half):
            return report(attempt, half, narrower, is_exact)
    if is_exact:
        model = make_exact_model([ExactGraph(seed) for seed in seeds])
    else:
        model = make_model([Graph(seed) for seed in seeds])
    for weight in model.graph.initializer:
        if len(weight.raw_data) > 100:
            weight.ClearField("raw_data")
    print(f"{seeds}: {fault[:1500]}\n{onnx.printer.to_text(model.graph)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/fuzz/run.sh", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many graphs")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument(
        "--backends", action="store_true", help="partition them under random descriptions"
    )
    kinds.add_argument(
        "--exact", action="store_true", help="graphs of all element types, with exact results"
    )
    parser.add_argument("--target", help="only this target, or list of targets")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    build = Build.from_environment()
    failures = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon(build.kilnd, Path(folder), "--cache-size", "100M") as daemon,
    ):
        check = partial(
            check_exact_graphs if arguments.exact else check_graphs, target=arguments.target
        )
        attempt = partial(
            fault_of, check_partitions if arguments.backends else check, build, daemon
        )
        for start in range(0, len(seeds), BATCH):
            batch = seeds[start : start + BATCH]
            if fault := attempt(batch):
                failures += 1
                report(attempt, batch, fault, arguments.exact)
            print(f"{start + len(batch)} graphs, {failures} failed batches", file=sys.stderr)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()

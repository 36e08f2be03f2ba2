"""Runs one of the daemon's long trials, prints its findings, and fails if they miss a bound."""

import argparse
import random
import resource
import sys
import tempfile
from pathlib import Path

from farm import crashes, hits, limits, soak
from harness.build import Build

MIB = 1 << 20


def _crashes(build: Build, folder: Path, arguments: argparse.Namespace) -> bool:
    print(f"seed {arguments.seed}", flush=True)
    findings = crashes.run(build, folder, arguments.rounds, arguments.seed)
    print(
        f"{arguments.rounds} kills, {findings.rounds_with_scratch} of them in mid-compile: "
        f"all {findings.artifacts} acknowledged artifacts are intact, and nothing stayed behind"
    )
    return True


def _soak(build: Build, folder: Path, arguments: argparse.Namespace) -> bool:
    rounds = round(arguments.minutes * 60 * arguments.rate / soak.CALLS_AT_ONCE)
    period = soak.CALLS_AT_ONCE / arguments.rate
    findings = soak.run(build, folder, arguments.connections, rounds, period)
    memory, descriptors = findings.fifths("resident_bytes"), findings.fifths("descriptors")
    largest = max(sample.folder_bytes for sample in findings.samples) / soak.CAP
    print(", ".join(f"{count} {name}" for name, count in findings.actions.most_common()))
    print(f"{findings.stats['compiles']} compiles, {findings.stats['evictions']} evictions")
    print("resident MiB, by fifths:", *(f"{each / MIB:.1f}" for each in memory))
    print("descriptors, by fifths:", *(f"{each:.0f}" for each in descriptors))
    print(f"the folder at its largest: {largest:.1%} of the cap")
    # The first fifth fills the cache, and SQLite's pages in memory.
    return memory[4] <= 1.1 * memory[1] and descriptors[4] <= descriptors[1] + 8 and largest <= 1.1


def _hits(build: Build, folder: Path, arguments: argparse.Namespace) -> bool:
    print("| Hit | kiln | Peer | Bound | Holds |\n|---|---|---|---|---|")
    rows = []
    for row in hits.run(build, folder, hits.Scale(), arguments.only or list(hits.MEASURES)):
        digits = 0 if row.is_floor else 3 if row.peer < 1 else 1
        figures = (f"{each:,.{digits}f} {row.unit}" for each in (row.kiln, row.peer, row.bound))
        print("|", " | ".join((row.title, *figures, "yes" if row.holds else "no")), "|", flush=True)
        rows.append(row)
    return all(row.holds for row in rows)


def _limits(build: Build, folder: Path, _: argparse.Namespace) -> bool:
    refusals = list(limits.run(build, folder))
    for each in refusals:
        print(
            f"{each.limit}: {each.input_bytes:,} bytes refused in {each.seconds:.3f} s, "
            f"with a peak of {each.peak_bytes / MIB:.0f} MiB"
        )
    return all(
        each.seconds < 1 and each.peak_bytes < each.input_bytes + 64 * MIB for each in refusals
    )


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/farm/run.sh", description=__doc__)
    trials = parser.add_subparsers(required=True)
    trial = trials.add_parser("crashes", help=crashes.__doc__)
    trial.add_argument("--rounds", type=int, default=200)
    trial.add_argument("--seed", type=int, default=random.getrandbits(32))
    trial.set_defaults(run=_crashes)
    trial = trials.add_parser("soak", help=soak.__doc__)
    trial.add_argument("--minutes", type=float, default=30)
    trial.add_argument("--connections", type=int, default=500)
    trial.add_argument("--rate", type=float, default=16, help="calls a second")
    trial.set_defaults(run=_soak)
    trial = trials.add_parser("hits", help=hits.__doc__)
    trial.add_argument("--only", action="append", choices=list(hits.MEASURES))
    trial.set_defaults(run=_hits)
    trials.add_parser("limits", help=limits.__doc__).set_defaults(run=_limits)
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    with tempfile.TemporaryDirectory(prefix="kiln-farm-") as folder:
        return 0 if arguments.run(Build.from_environment(), Path(folder), arguments) else 1


if __name__ == "__main__":
    sys.exit(main())

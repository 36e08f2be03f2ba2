"""Compare the sum of the kernel times from `kiln profile` with the median of `kiln bench`."""

import argparse
import json
import sys
from pathlib import Path

from bench.workloads import FLOAT, INT8, locate
from harness.client import Kiln, temporary_client
from harness.models import graph_inputs
from harness.reports import rows_of

TOLERANCE = 0.1
TOKENS = 128


def measure(kiln: Kiln, model: Path, rounds: int, seconds: str) -> tuple[float, float]:
    """Return the least of each. The two take turns, so that they meet the same noise."""
    axes = (axis for value in graph_inputs(model) for axis in value.type.tensor_type.shape.dim)
    flags = {f"--dim={axis.dim_param}={TOKENS}" for axis in axes if axis.dim_param}
    artifact = kiln.compile(model, *flags)
    sums, medians = [], []
    for _ in range(rounds):
        rows = rows_of(kiln, "profile", model, *flags, "--no-values", "--seconds", seconds)
        sums.append(sum(row["time_ms"] or 0 for row in rows))
        timed = kiln("bench", artifact.path, "--json", "--seconds", seconds)
        medians.append(json.loads(timed.stdout)["median_ms"])
    return min(sums), min(medians)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*FLOAT, *INT8])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", default="1", help="for each command in each round")
    arguments = parser.parse_args()
    worst = 0.0
    print("| Model | Kernels, ms | `kiln bench`, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    with temporary_client() as kiln:
        for name in arguments.models:
            kernels, whole = measure(kiln, locate(name), arguments.rounds, arguments.seconds)
            print(f"| {name} | {kernels:.4g} | {whole:.4g} | {kernels / whole:.3f} |", flush=True)
            worst = max(worst, abs(kernels / whole - 1))
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())

"""Lays out measured times as a Markdown table."""

import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path


def cpu_name() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.machine()
    # A virtual machine's CPU often has only a brand for a name.
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def format_table(names: Sequence[str], medians: Mapping[str, Sequence[float]]) -> str:
    """Compare the first contender with each other one. A speed-up over 1 is in its favour."""
    speedups = {model: [peer / times[0] for peer in times[1:]] for model, times in medians.items()}
    means = [statistics.geometric_mean(column) for column in zip(*speedups.values(), strict=True)]
    heading = [f"{name}, ms" for name in names] + [f"Speed-up over {name}" for name in names[1:]]
    rows = [["Model", *heading], ["---", *["---:"] * len(heading)]]
    for model, times in medians.items():
        rows.append([model, *(f"{t:.4g}" for t in times), *(f"{s:.2f}" for s in speedups[model])])
    rows.append(["Geometric mean", *[""] * len(names), *(f"{mean:.2f}" for mean in means)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

"""Lays out the results as Markdown tables."""

import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contenders import IREE, KILN
from bench.goals import Goal
from bench.measure import Result

Results = Mapping[str, Result]


def cpu_name() -> str:
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.machine()
    # A virtual machine's CPU often has only a brand for a name.
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], align: str = "---:") -> str:
    """Leave out the columns that are empty."""
    kept = [i for i in range(len(heading)) if any(row[i] for row in rows)]
    lines = [heading, ["---", *[align] * len(heading)], *rows]
    cells = ([line[i].replace("|", "\\|") for i in kept] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _number(value: float | None, unit: float = 1, style: str = ".4g") -> str:
    return "" if value is None else format(value / unit, style)


def times_table(results: Results, contenders: Sequence[str]) -> str:
    rows = [
        [model, *(_number(result.seconds.get(name), 1e-3) for name in contenders)]
        for model, result in results.items()
    ]
    return _table(["Milliseconds", *contenders], rows)


def costs_table(results: Results) -> str:
    columns = {
        "kiln's compile, s": (KILN, "compile", 1, ".2f"),
        "iree-compile, s": (IREE, "compile", 1, ".2f"),
        "Workspace, MB": (KILN, "workspace", 1e6, ".2f"),
        "The daemon's peak, MB": (KILN, "memory", 1e6, ".0f"),
    }
    rows = [
        [
            model,
            *(
                _number(result.figures.get(contender, {}).get(figure), unit, style)
                for contender, figure, unit, style in columns.values()
            ),
        ]
        for model, result in results.items()
    ]
    return _table(["Model", *columns], rows)


def ratios_table(results: Results, goals: Mapping[str, Goal]) -> str:
    """A model that is in none of the rows has every ratio that it was measured for."""
    listed = {model for goal in goals.values() for model in goal.models}
    columns = [
        {
            m: ratio
            for m, ratio in goal.ratios(results).items()
            if m in goal.models or m not in listed
        }
        for goal in goals.values()
    ]
    rows = [[m, *(_number(column.get(m), style=".2f") for column in columns)] for m in results]
    return _table(["Ratio", *goals], rows)


def _summarize(goal: Goal, ratios: Mapping[str, float]) -> tuple[str, str]:
    """Return the thresholds, and the figures that they apply to."""
    parts = []
    if goal.least_mean is not None:
        mean = statistics.geometric_mean(ratios.values())
        parts.append((f"at least {goal.least_mean}", f"{mean:.2f}"))
    for bound, word, pick in ((goal.least, "under", min), (goal.most, "over", max)):
        if bound is not None:
            worst = pick(ratios, key=ratios.__getitem__)
            parts.append((f"none {word} {bound}", f"worst {ratios[worst]:.2f} ({worst})"))
    wanted, measured = zip(*parts, strict=True)
    return ", ".join(wanted), ", ".join(measured)


def goals_table(results: Results, goals: Mapping[str, Goal]) -> str:
    rows = []
    for key, goal in goals.items():
        ratios = goal.ratios({name: results[name] for name in goal.models if name in results})
        if not ratios:
            rows.append([key, goal.title, goal.against, "", "", "not measured"])
            continue
        verdict = "yes" if goal.holds(list(ratios.values())) else "no"
        if len(ratios) < len(goal.models):
            verdict = f"incomplete: {verdict} for {len(ratios)} of {len(goal.models)} models"
        rows.append([key, goal.title, goal.against, *_summarize(goal, ratios), verdict])
    return _table(["Row", "Work", "Against", "Threshold", "Measured", "Met"], rows, "---")

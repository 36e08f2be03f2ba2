"""Reads what `kiln analyze`, `kiln profile` and `kiln diff` print."""

import json
from typing import Any

from harness.build import Argument
from harness.client import Kiln
from harness.models import Model, Tensors

Row = dict[str, Any]


def rows_of(kiln: Kiln, *arguments: Argument) -> list[Row]:
    lines = kiln(*arguments, "--format", "jsonl").stdout.split("\n")
    return [json.loads(line) for line in lines if line]


def analyze(kiln: Kiln, model: Model, analyses: str, *flags: Argument) -> list[Row]:
    return rows_of(kiln, "analyze", kiln.save(model), "--analysis", analyses, *flags)


def summarize(kiln: Kiln, model: Model, analyses: str, *flags: Argument) -> Row:
    return analyze(kiln, model, analyses, "--table", "summary", *flags)[0]


def profile(kiln: Kiln, model: Model, inputs: Tensors, *flags: Argument) -> list[Row]:
    files = kiln.save_inputs(inputs)
    return rows_of(kiln, "profile", kiln.save(model), *files, "--runs", "1", *flags)


def by(column: str, rows: list[Row]) -> dict[Any, Row]:
    """Of rows that share a key, the first counts."""
    return {row[column]: row for row in reversed(rows)}

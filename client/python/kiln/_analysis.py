"""Runs analyses: the daemon's by name, and those written in Python over its graph."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from kiln import _native
from kiln._errors import UsageError
from kiln._graph import Graph
from kiln._native import Handle
from kiln._report import COLUMN_TYPES, Column, Report, Table, read_cells
from kiln._request import Options, Request, Source


@dataclass(frozen=True, eq=False)
class Analysis:
    """An analysis written in Python. See `analysis`."""

    name: str
    needs: tuple["str | Analysis", ...]
    columns: tuple[Column, ...]
    compute: Callable[[Graph], Any]


def analysis(
    *, needs: Sequence[str | Analysis] = (), columns: Sequence[Column] = ()
) -> Callable[[Callable[[Graph], Any]], Analysis]:
    """Make an analysis of a function that takes a `Graph`.

    It may read the columns of the analyses that it `needs`, and fills in its own `columns`. What it
    returns goes to the analyses that need it, through `Graph.result`.
    """
    for column in columns:
        if column.type not in COLUMN_TYPES:
            raise TypeError(f"the column '{column.name}' must be of int, float, str or bool")

    def define(compute: Callable[[Graph], Any]) -> Analysis:
        name = compute.__name__
        own = tuple(dataclasses.replace(column, group=name) for column in columns)
        return Analysis(name, listed(needs), own, compute)

    return define


def analyze(
    model: Source,
    analyses: str | Analysis | Iterable[str | Analysis] = (),
    **options: Unpack[Options],
) -> Report:
    """Return the views of the analyses, and that of "graph". Nothing is compiled."""
    asked = listed(analyses)
    return report_of(asked, fetch(Request(model, options), asked))


def diff(first: Source, second: Source, **options: Unpack[Options]) -> Table:
    """Return the first nodes, attributes or weights that give two models different graph hashes."""
    reports = [fetch(Request(model, options), ["attributes"]) for model in (first, second)]
    cells = read_cells(Handle(_native.diff(*reports), _native.report_free))
    return Table({column: cells[column] for column in cells if column.table == "differences"})


def fetch(
    request: Request, asked: Sequence[str | Analysis], made_here: Iterable[str] = ()
) -> Handle:
    """Return the daemon's report of all that the analyses need."""
    ordered = _in_order(asked)
    names = {item for item in ordered if isinstance(item, str)}
    if len(names) < len(ordered):
        names.add("attributes")
    wanted = _native.encode(",".join(sorted({"graph", *names} - set(made_here))))
    return request.send(
        lambda client, handle: Handle(_native.analyze(client, handle, wanted), _native.report_free)
    )


def report_of(asked: Sequence[str | Analysis], fetched: Handle) -> Report:
    """Run the analyses that are in Python, and drop the views that were only needed."""
    cells, ordered = read_cells(fetched), _in_order(asked)
    if own := [item for item in ordered if isinstance(item, Analysis)]:
        graph = Graph(cells)
        for item in own:
            graph._run(item.name, list(map(_name_of, item.needs)), item.columns, item.compute)
    hidden = {"attributes", *map(_name_of, ordered)} - {"graph", *map(_name_of, asked)}
    return Report({column: cells[column] for column in cells if column.group not in hidden})


def listed(analyses: str | Analysis | Iterable[str | Analysis]) -> tuple[str | Analysis, ...]:
    if isinstance(analyses, str):
        return tuple(name.strip() for name in analyses.split(","))
    if isinstance(analyses, Analysis):
        return (analyses,)
    return tuple(analyses)


def _name_of(item: str | Analysis) -> str:
    if not isinstance(item, str | Analysis):
        raise TypeError(f"expected a name, or a function under @kiln.analysis(), not {item!r}")
    return item if isinstance(item, str) else item.name


def _in_order(asked: Iterable[str | Analysis]) -> list[str | Analysis]:
    """Return each analysis once, after those that it needs."""
    ordered: dict[str, str | Analysis] = {}

    def visit(item: str | Analysis) -> None:
        if isinstance(item, Analysis) and item.name not in ordered:
            for need in item.needs:
                visit(need)
        if ordered.setdefault(_name_of(item), item) != item:
            raise UsageError(f"two analyses are called '{_name_of(item)}'")

    for item in asked:
        visit(item)
    return list(ordered.values())

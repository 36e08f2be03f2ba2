"""The graph that an analysis in Python walks, made from the tables that the daemon returns."""

import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from kiln import _dataflow
from kiln._errors import UsageError
from kiln._report import Column

Fact = TypeVar("Fact")

_ACCEPTED: dict[type, tuple[type, ...]] = {
    int: (numbers.Integral,),
    float: (numbers.Real,),
    str: (str,),
    bool: (bool, np.bool_),
}


class Row:
    """A row of a table. `row["macs"]` reads a cell, and assigning to one's own column sets it."""

    def __init__(self, graph: "Graph", table: str, index: int) -> None:
        self._graph, self._table = graph, table
        self.index = index

    def __getitem__(self, name: str) -> Any:
        _, cells = self._graph._find(self._table, name)
        return cells[self.index] if self.index < len(cells) else None

    def __setitem__(self, name: str, value: Any) -> None:
        column, cells = self._graph._find(self._table, name)
        if column.group != self._graph._running:
            raise UsageError(f"the column '{name}' belongs to the analysis '{column.group}'")
        if value is not None and not isinstance(value, _ACCEPTED[column.type]):
            raise TypeError(f"the column '{name}' holds {column.type.__name__}, not {value!r}")
        if column.type is int and isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value} is too large for the column '{name}'")
        cells += [None] * (self.index + 1 - len(cells))
        cells[self.index] = None if value is None else column.type(value)


class Value(Row):
    """A tensor. Its `kind` is input, constant, computed or parameter."""

    def __init__(self, graph: "Graph", index: int) -> None:
        super().__init__(graph, "values", index)
        self.name: str | None = self["value_name"]
        self.kind: str = self["kind"]
        self.producer: Node | None = None
        self.users: list[Node] = []

    def __repr__(self) -> str:
        return f"<value {self.index} '{self.name or ''}'>"


class Region(Row):
    """The model's graph, or a subgraph of `owner`."""

    def __init__(self, graph: "Graph", index: int) -> None:
        super().__init__(graph, "regions", index)
        self.owner: Node | None = None
        self.nodes: list[Node] = []
        self.parameters: list[Value] = []
        self.results: list[Value] = []


class Node(Row):
    """An operator. An input or output that it omits is None."""

    def __init__(self, graph: "Graph", index: int) -> None:
        super().__init__(graph, "nodes", index)
        self.name: str | None = self["name"]
        self.op: str = self["op"]
        self.domain: str = self["domain"] or ""
        self.region = graph.regions[self["region"]]
        self.inputs: list[Value | None] = []
        self.outputs: list[Value | None] = []
        self.regions: list[Region] = []
        self.attributes: dict[str, Any] = {}
        """Numbers, strings and lists of them, with the defaults filled in."""

    def __repr__(self) -> str:
        return f"<node {self.index} '{self.name or ''}' ({self.op})>"


class Graph:
    """A model with its functions inlined. Nodes are in canonical order, each before its users."""

    def __init__(self, cells: dict[Column, list[Any]]) -> None:
        self._cells = cells
        self._columns = {(column.table, column.name): column for column in cells}
        self._running = ""
        self._readable: Collection[str] = ("graph", "attributes")
        self._results: dict[str, Any] = {}
        self.regions = [Region(self, row.index) for row in self.rows("regions")]
        self.values = [Value(self, row.index) for row in self.rows("values")]
        self.nodes = [Node(self, row.index) for row in self.rows("nodes")]
        self.summary = Row(self, "summary", 0)
        self._connect_nodes()
        self._connect_regions()
        self._read_attributes()

    @property
    def inputs(self) -> list[Value]:
        return self.regions[0].parameters

    @property
    def outputs(self) -> list[Value]:
        return self.regions[0].results

    def rows(self, table: str) -> list[Row]:
        """Return the rows of any table."""
        return [Row(self, table, index) for index in range(self._count(table))]

    def add_row(self, table: str, **cells: Any) -> None:
        """Add a row to a table that the analysis has started."""
        if any(c.table == table and c.group != self._running for c in self._cells):
            raise UsageError(f"the table '{table}' belongs to another analysis")
        row = Row(self, table, self._count(table))
        for name, value in cells.items():
            row[name] = value

    def result(self, analysis: Any) -> Any:
        """Return what an analysis in Python, among those that this one needs, has returned."""
        if analysis.name not in self._readable or analysis.name not in self._results:
            raise UsageError(f"add '{analysis.name}' to the needs of '{self._running}'")
        return self._results[analysis.name]

    def forward(
        self,
        transfer: Callable[[Node, list[Fact]], Sequence[Fact]],
        join: Callable[[Fact, Fact], Fact],
        bottom: Fact,
        start: Callable[[Value], Fact] | None = None,
        widen: Callable[[Fact, Fact], Fact] | None = None,
    ) -> dict[Value, Fact]:
        """Return a fact for each value, at a fixed point through If, Loop and Scan.

        Facts begin at `bottom`, or for inputs, constants and loop counters at `start(value)`, and
        grow by `join`. `transfer` maps the facts of a node's inputs to those of its outputs; for a
        node with regions, what passes through them is joined in. Where a fact could grow for ever,
        `widen(old, new)` must leap to a limit.
        """
        return _dataflow.Solver(transfer, join, bottom, widen).solve(self, start, is_forward=True)

    def backward(
        self,
        transfer: Callable[[Node, list[Fact]], Sequence[Fact]],
        join: Callable[[Fact, Fact], Fact],
        bottom: Fact,
        start: Callable[[Value], Fact] | None = None,
        widen: Callable[[Fact, Fact], Fact] | None = None,
    ) -> dict[Value, Fact]:
        """The same from the model's outputs. `transfer` goes from a node's outputs to inputs."""
        return _dataflow.Solver(transfer, join, bottom, widen).solve(self, start, is_forward=False)

    def _run(
        self,
        name: str,
        needs: Collection[str],
        columns: Sequence[Column],
        compute: Callable[["Graph"], Any],
    ) -> None:
        for column in columns:
            self._declare(column)
        self._running, self._readable = name, {"graph", name, *needs}
        self._results[name] = compute(self)

    def _declare(self, column: Column) -> None:
        """The formats join nodes and values, so a name can't be in both."""
        joined = ("nodes", "values") if column.table in ("nodes", "values") else (column.table,)
        for table in joined:
            if other := self._columns.get((table, column.name)):
                raise UsageError(f"the analysis '{other.group}' has a column '{column.name}' too")
        self._columns[column.table, column.name] = column
        self._cells[column] = []

    def _find(self, table: str, name: str) -> tuple[Column, list[Any]]:
        column = self._columns.get((table, name))
        if column is None or column.group not in self._readable:
            raise UsageError(
                f"the table '{table}' has no column '{name}' that '{self._running}' can use\n"
                "  declare it, or add its analysis to the needs"
            )
        return column, self._cells[column]

    def _count(self, table: str) -> int:
        return max((len(cells) for c, cells in self._cells.items() if c.table == table), default=0)

    def _connect_nodes(self) -> None:
        for row in self.rows("inputs"):
            node = self.nodes[row["node"]]
            node.inputs.append(value := None if row["value"] is None else self.values[row["value"]])
            if value and node not in value.users[-1:]:
                value.users.append(node)
        for value in self.values:
            if value["output"] is not None:
                node = value.producer = self.nodes[value["node"]]
                node.outputs += [None] * (value["output"] + 1 - len(node.outputs))
                node.outputs[value["output"]] = value

    def _connect_regions(self) -> None:
        for node in self.nodes:
            node.region.nodes.append(node)
        for region in self.regions[1:]:
            region.owner = self.nodes[region["node"]]
            region.owner.regions.append(region)
            if region.owner.op == "Loop":
                region.owner.inputs += [None] * (2 - len(region.owner.inputs))
        for table in ("parameters", "results"):
            for row in self.rows(table):
                getattr(self.regions[row["region"]], table).append(self.values[row["value"]])

    def _read_attributes(self) -> None:
        fields = {"int": "integer", "float": "real", "string": "text"}
        for row in self.rows("attributes"):
            attributes, kind = self.nodes[row["node"]].attributes, row["kind"]
            if kind in fields:
                attributes[row["name"]] = row[fields[kind]]
            elif kind[:-1] in fields:
                items = attributes.setdefault(row["name"], [])
                items += [item for item in [row[fields[kind[:-1]]]] if item is not None]

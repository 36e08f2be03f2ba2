"""The tables that analyses and profiles give, as records and as pandas frames."""

import ctypes
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from kiln import _native
from kiln._errors import UsageError
from kiln._native import Handle, StrPath, decode, encode, encode_optional

if TYPE_CHECKING:
    import pandas

# Each with its `enum kiln_column_type`, and the pandas type that has room for an empty cell.
COLUMN_TYPES: dict[type, tuple[int, str]] = {
    int: (1, "Int64"),
    float: (2, "Float64"),
    str: (3, "string"),
    bool: (4, "boolean"),
}


_FORMATS = {
    ".txt": "table",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".dot": "dot",
    ".html": "html",
    ".json": "trace",
}


@dataclass(frozen=True)
class Column:
    """A column of a table, such as "nodes", "values" or "summary". Its `group` is its analysis."""

    table: str
    name: str
    type: type
    description: str = ""
    group: str = ""


Cells = Mapping[Column, list[Any]]


class Record(dict[str, Any]):
    """A row. Its cells are items and attributes, and an empty one is None."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no column '{name}'; there are {', '.join(self)}") from None


class Table(Sequence[Record]):
    """A sequence of records. In "nodes" and "values", a row's position is its key."""

    def __init__(self, cells: Cells) -> None:
        self.columns = {column.name: column for column in cells}
        self._count = max(map(len, cells.values()), default=0)
        self._cells = {c.name: [*v, *[None] * (self._count - len(v))] for c, v in cells.items()}

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return [self[i] for i in range(self._count)[index]]
        row = range(self._count)[index]
        return Record((name, cells[row]) for name, cells in self._cells.items())

    def frame(self) -> "pandas.DataFrame":
        """Return a pandas frame. Integers stay exact, and an empty cell is `pandas.NA`."""
        import pandas

        return pandas.DataFrame(
            {
                name: pandas.array(cells, COLUMN_TYPES[self.columns[name].type][1])
                for name, cells in self._cells.items()
            }
        )

    def __str__(self) -> str:
        cells = {column: self._cells[name] for name, column in self.columns.items()}
        return Report(cells).format("table", next(iter(cells)).table) if cells else ""

    def __repr__(self) -> str:
        return f"<kiln.Table of {self._count} rows: {', '.join(self.columns)}>"


class Report:
    """The views of some analyses. `tables` has them all by name."""

    def __init__(self, cells: Cells) -> None:
        self._groups = list(dict.fromkeys(column.group for column in cells))
        self.tables = {
            table: Table({column: cells[column] for column in cells if column.table == table})
            for table in dict.fromkeys(column.table for column in cells)
        }

    @property
    def nodes(self) -> Table:
        """A row for each operator of the model, in canonical order."""
        return self.tables["nodes"]

    @property
    def values(self) -> Table:
        """A row for each tensor. Its column `node` is the row of the operator that computes it."""
        return self.tables["values"]

    @property
    def summary(self) -> Record:
        """What holds for the whole model."""
        return self.tables["summary"][0]

    @property
    def joined(self) -> Table:
        """The nodes, or each value beside its node if an analysis has columns for values."""
        return Table(read_cells(Handle(_native.report_join(self._handle()), _native.report_free)))

    def format(self, format: str = "table", table: str | None = None) -> str:
        """Return one table as "table", "csv" or "jsonl", or all as "dot", "html" or "trace"."""
        text = _native.report_format(self._handle(), encode(format), encode_optional(table))
        try:
            return decode(ctypes.string_at(text))
        finally:
            _native.text_free(text)

    def save(self, path: StrPath, table: str | None = None) -> None:
        """Write the format that the path's suffix names; .json is a profile's Chrome trace."""
        if (format := _FORMATS.get(Path(path).suffix.lower())) is None:
            raise UsageError(f"a report's file must end in one of {', '.join(_FORMATS)}")
        Path(path).write_bytes(encode(self.format(format, table)))

    def _handle(self) -> Handle:
        report = Handle(_native.report_new(), _native.report_free)
        for table in self.tables.values():
            for name, column in table.columns.items():
                _put_column(report, column, table._cells[name])
        return report

    def __str__(self) -> str:
        return self.format()

    def __repr__(self) -> str:
        return f"<kiln.Report of {', '.join(self._groups)}>"


def _put_column(report: Handle, column: Column, values: list[Any]) -> None:
    cells = (_native.Cell * len(values))()
    field = "text" if column.type is str else "real" if column.type is float else "integer"
    for cell, value in zip(cells, values, strict=True):
        if value is not None:
            cell.is_set = True
            setattr(cell, field, encode(value) if column.type is str else value)
    texts = map(encode, (column.table, column.name, column.group, column.description))
    _native.report_put(
        report, _native.Column(*texts, COLUMN_TYPES[column.type][0], len(cells), cells)
    )


def read_cells(report: Handle) -> dict[Column, list[Any]]:
    pointers = (_native.report_column(report, index) for index in itertools.count())
    return dict(_read_column(pointer.contents) for pointer in itertools.takewhile(bool, pointers))


def _read_column(column: _native.Column) -> tuple[Column, list[Any]]:
    kind = next(kind for kind, (code, _) in COLUMN_TYPES.items() if code == column.type)
    table, name, description, group = (
        decode(text or b"")
        for text in (column.table, column.name, column.description, column.group)
    )
    cells = list(_read_values(column.cells[: column.count], kind))
    return Column(table, name, kind, description, group), cells


def _read_values(cells: Iterable[_native.Cell], kind: type) -> Iterator[Any]:
    for cell in cells:
        if not cell.is_set:
            yield None
        elif kind is str:
            yield decode(cell.text)
        else:
            yield cell.real if kind is float else kind(cell.integer)

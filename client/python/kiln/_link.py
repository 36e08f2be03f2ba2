"""Links a model with its libraries, and shows which definitions win."""

import ctypes
from collections.abc import Iterable
from typing import TYPE_CHECKING, Unpack

from kiln import _native
from kiln._native import Fallible, Handle
from kiln._report import Column, Table
from kiln._request import NO_MODEL, Options, Request, Source

if TYPE_CHECKING:
    import onnx

_COUNTS = ("opset", "nodes", "version")


def link(
    model: Source,
    *,
    exclude: str | Iterable[str] = (),
    standard: bool = False,
    **options: Unpack[Options],
) -> "onnx.ModelProto":
    """Return a standard model with exactly the functions that it needs, from `libs` and `resolver`.

    Each "domain::Name" in `exclude` stays a bare call, as does a tensor expression, with a warning.
    With `standard`, operators such as Relu become functions too.
    """
    import onnx

    request = Request(model, options)
    request.add_option("standard", str(int(standard)))
    for name in [exclude] if isinstance(exclude, str) else exclude:
        request.add_option("exclude", name)
    linked: onnx.ModelProto = onnx.ModelProto.FromString(_fetch(request, _native.link))
    return linked


def resolve(model: Source, **options: Unpack[Options]) -> Table:
    """Return a row for each operator that the model reaches, with where its definition is from."""
    text = _native.readable(_fetch(Request(model, options), _native.resolve))
    names, *rows = (line.split("\t") for line in text.removesuffix("\n").split("\n"))
    columns = [Column("operators", name, int if name in _COUNTS else str) for name in names]
    return Table(
        {c: [c.type(row[i]) if row[i] else None for row in rows] for i, c in enumerate(columns)}
    )


def binary_form(library: bytes) -> bytes:
    return _fetch(Request(NO_MODEL, {"libs": library}), _native.convert)


def _fetch(request: Request, method: Fallible) -> bytes:
    document = request.send(
        lambda client, handle: Handle(method(client, handle), _native.document_free)
    )
    start, size = _native.document_bytes(document), _native.document_size(document)
    return bytes((ctypes.c_char * size).from_address(start))

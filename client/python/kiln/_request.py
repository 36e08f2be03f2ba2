"""Turns a model and keyword arguments into libkiln's request, and sends it."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import EllipsisType
from typing import Any, Literal, Protocol, TypedDict, TypeVar

import numpy as np

from kiln import _arrays, _native, _server
from kiln._errors import Diagnostic, Error, UsageError, warn, with_diagnostics
from kiln._library import library_files
from kiln._native import Handle, StrPath, encode
from kiln._scratch import Scratch
from kiln._server import Server
from kiln.lang import Operator

T = TypeVar("T")


class Proto(Protocol):
    """A protobuf message, such as `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Source = StrPath | bytes | bytearray | memoryview | Proto
Definitions = Source | Operator | Mapping[Any, Any]
Extent = int | tuple[int, int]

NO_MODEL = ...


class Options(TypedDict, total=False):
    """The keyword arguments of every function that sends a model to the daemon."""

    target: str | Sequence[str] | None
    """From `Server.targets`. The default is "native", or "generic" for C source."""
    dims: Mapping[str, Extent] | None
    """For a named dimension, its size or its least and greatest: {"seq": (1, 512)}."""
    shapes: Mapping[str, Sequence[Extent]] | None
    """The same for each axis of an input: {"x": [(1, 8), 3, 48, 192]}."""
    bind: Mapping[str, Any] | None
    """Inputs to make constant, as arrays, numbers, lists or the paths of tensor files."""
    libs: Sequence[Definitions] | Definitions | None
    """Libraries, searched in order after the model's own functions."""
    resolver: Mapping[Any, Any] | None
    """Searched after those: operators or ONNX functions, by "domain::Name" or by `Key`."""
    backend: StrPath | None
    """Who gets matching operators: "cmsis-nn", or the path of a description."""
    rounding: Literal["onnx", "tflite"] | None
    """The arithmetic of int8 kernels. The default follows the model's format."""
    subnormals: Literal["keep", "flush"] | None
    """Whether a run treats subnormal floats as 0."""
    options: Mapping[str, str] | None
    """Further options for the daemon, by name."""
    folder: StrPath | None
    """Where a model in memory has its external data."""
    server: str | Server | None
    """The daemon. The default is $KILN_SERVER, or else a private one."""
    timeout: float | None
    """The most seconds that the call may take."""
    progress: Callable[[str, int, int], object] | None
    """Called with a stage, its steps done, and its steps in all or 0."""


class Request:
    """A model with its options."""

    def __init__(self, model: Source | EllipsisType, options: Options) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        self._options = options
        self.diagnostics: list[Diagnostic] = []
        self._borrowed: list[object] = []
        self.handle = Handle(self._open(model), _native.request_free, self._borrowed)
        for name, value in _spell_options(options):
            self.add_option(name, value)
        for name, value in (options.get("bind") or {}).items():
            self._bind(name, value)
        if backend := options.get("backend"):
            _native.request_add_backend(self.handle, encode(backend))
        libs = options.get("libs") or []
        for index, library in enumerate(libs if isinstance(libs, list | tuple) else [libs]):
            self._add_library(f"libs[{index}]", library)
        self._add_library("the resolver", options.get("resolver") or {})

    def add_option(self, name: str, value: str) -> None:
        _native.request_add_option(self.handle, encode(name), encode(value))

    def send(self, perform: Callable[[Handle, Handle], T]) -> T:
        """Return `perform(client, request)`. Warnings are issued, or go with the exception."""
        server, events = self._options.get("server"), _server.Events()
        diagnostics = self.diagnostics = self._listen(events)

        def attempt(client: Handle) -> T:
            diagnostics.clear()
            return perform(client, self.handle)

        server = server if isinstance(server, Server) else Server(server)
        try:
            result = _server.call(server, attempt, self._options.get("timeout"), events)
        except Error as error:
            complete = with_diagnostics(error, diagnostics) if diagnostics else error
            raise complete.with_traceback(None) from None  # the threads are of no interest
        for diagnostic in diagnostics:
            warn(diagnostic)
        return result

    def _open(self, model: Source | EllipsisType) -> Any:
        if model is NO_MODEL:
            return _native.request_new()
        if isinstance(model, str | os.PathLike):
            return _native.request_from_file(encode(model))
        data, folder = _serialize(model), self._options.get("folder")
        self._borrowed.append(data)
        return _native.request_from_memory(data, len(data), _native.encode_optional(folder))

    def _bind(self, name: str, value: Any) -> None:
        if isinstance(value, str | os.PathLike):
            _native.request_bind_file(self.handle, encode(name), encode(value))
        elif isinstance(value, int | float | list | tuple):  # these take the input's type
            numbers = np.array(value, object).ravel()
            self.add_option("bind", f"{name}={','.join(str(n).lower() for n in numbers)}")
        else:
            self._borrowed.append(scratch := Scratch())
            _arrays.write_tensor(np.asarray(value), path := scratch.path / "tensor.pb")
            self._bind(name, path)

    def _add_library(self, name: str, library: object) -> None:
        if isinstance(library, str | os.PathLike):
            _native.request_add_library_file(self.handle, encode(library))
            return
        for data in library_files(library):
            self._borrowed.append(data)
            _native.request_add_library(self.handle, encode(name), data, len(data))

    def _listen(self, events: _server.Events) -> list[Diagnostic]:
        """Set the callbacks, and return the list that the diagnostics will join."""
        diagnostics: list[Diagnostic] = []

        def on_diagnostic(_: int, severity: int, text: bytes) -> None:
            is_error = severity == _native.SEVERITY_ERROR
            diagnostics.append(
                Diagnostic("error" if is_error else "warning", _native.readable(text))
            )

        self._borrowed.append(callback := _native.DiagnosticCallback(on_diagnostic))
        _native.request_on_diagnostic(self.handle, callback, None)
        if progress := self._options.get("progress"):

            def on_progress(_: int, stage: bytes, done: int, total: int) -> None:
                events.put(partial(progress, _native.readable(stage), done, total))

            self._borrowed.append(callback := _native.ProgressCallback(on_progress))
            _native.request_on_progress(self.handle, callback, None)
        return diagnostics


def _serialize(source: object) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "SerializeToString"):
        return bytes(source.SerializeToString())
    raise TypeError(f"a model must be a path, bytes or a ModelProto, not {type(source).__name__}")


def _spell_options(options: Options) -> Iterator[tuple[str, str]]:
    if target := options.get("target"):
        yield "target", target if isinstance(target, str) else ",".join(target)
    for name, extent in (options.get("dims") or {}).items():
        yield "dim", f"{name}={_spell_extent(name, extent)}"
    for name, shape in (options.get("shapes") or {}).items():
        yield "shape", f"{name}={'x'.join(_spell_extent(name, extent) for extent in shape)}"
    for name, choice in (
        ("rounding", options.get("rounding")),
        ("subnormals", options.get("subnormals")),
    ):
        if choice:
            yield name, choice
    yield from (options.get("options") or {}).items()


def _spell_extent(name: str, extent: Extent) -> str:
    try:
        low, high = map(
            operator.index, extent if isinstance(extent, tuple | list) else [extent] * 2
        )
        if 0 <= low <= high:
            return f"{low}..{high}"
    except (TypeError, ValueError):
        pass
    raise UsageError(f"a size of '{name}' must be like 128 or (1, 512), not {extent!r}")

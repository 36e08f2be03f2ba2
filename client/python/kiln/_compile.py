"""Compiles, checks and hashes models."""

import ctypes
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Unpack

from kiln import _native
from kiln._driver import Driver
from kiln._errors import Diagnostic, RefusedError, UsageError
from kiln._model import Model
from kiln._native import Handle, StrPath
from kiln._request import Options, Request, Source
from kiln._scratch import Scratch


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """A compiled model's files, and how they came about. The facts are those of `--json`."""

    path: Path
    """The shared object, the archive, or the folder of C source."""
    emit: str
    files: tuple[Path, ...]
    key: str
    graph_hash: str
    compiler: str
    """The identity of what made it, for `pin`."""
    cache: str
    """One of "hit", "miss", "joined" and "shared", or "unknown" from a later daemon."""
    compile_ms: int
    """How long it took to make, whenever that was."""
    uploaded_bytes: int
    downloaded_bytes: int
    kernels_compiled: int
    kernels_reused: int
    workspace_bytes: int
    weight_bytes: int
    _scratch: Scratch | None = field(default=None, repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def load(self, *, threads: int = 1, driver: Driver | StrPath | None = None) -> Model:
        """Load the shared object, as `kiln.load` does."""
        if self.emit != "so":
            raise UsageError(f'only emit="so" can be loaded, not emit="{self.emit}"')
        return Model(self, threads=threads, driver=driver)


def compile(
    model: Source,
    output: StrPath | None = None,
    *,
    emit: Literal["so", "a", "c"] | None = None,
    name: str = "model",
    pin: str | None = None,
    **options: Unpack[Options],
) -> Artifact:
    """Compile a model, given as a path, bytes or a ModelProto, or fetch it from the cache.

    `output` is the binary's path, or the folder for C source. Without one the files are temporary,
    and last as long as the result or a model loaded from it. `name` starts each C symbol. The
    default `emit` is a shared object, or C source for a microcontroller. With `pin`, an earlier
    result's `compiler`, the work of any other compiler is refused.
    """
    request = Request(model, options)
    request.add_option("name", name)
    if emit:
        request.add_option("emit", emit)
    if pin is not None:
        _native.request_pin_compiler(request.handle, _native.encode(pin))
    scratch = None
    if output is None:
        scratch = Scratch()
        output = scratch.path if emit == "c" else scratch.path / f"model.{emit or 'so'}"
    path = Path(output).absolute()
    result = request.send(
        lambda client, handle: Handle(
            _native.compile(client, handle, _native.encode(path)), _native.result_free
        )
    )
    form = "c" if path.is_dir() else emit or "so"
    return Artifact(path=path, emit=form, **_read_result(result), _scratch=scratch)


def _read_result(result: Handle) -> dict[str, Any]:
    files = itertools.takewhile(bool, (_native.result_file(result, i) for i in itertools.count()))
    return {
        "files": tuple(Path(_native.decode(file)) for file in files),
        **{name: _native.decode(read(result)) for name, read in _native.result_texts.items()},
        **{name: read(result) for name, read in _native.result_numbers.items()},
    }


def check(model: Source, **options: Unpack[Options]) -> list[Diagnostic]:
    """Return every obstacle to compiling the model with these options. Nothing is compiled."""
    request = Request(model, options)
    try:
        request.send(_native.check)
    except RefusedError:
        if obstacles := [each for each in request.diagnostics if each.severity == "error"]:
            return obstacles
        raise  # it is the caller that was refused, not the model
    return []


def graph_hash(model: Source, **options: Unpack[Options]) -> str:
    """Return a hash of what the model computes, which ignores node order and internal names."""
    digits = ctypes.create_string_buffer(_native.HASH_SIZE)
    Request(model, options).send(lambda client, handle: _native.hash(client, handle, digits))
    return digits.value.decode()

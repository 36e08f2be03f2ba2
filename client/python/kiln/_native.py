"""Finds libkiln and the loader, and declares their functions to ctypes."""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from kiln._errors import Error, FailedError, UsageError, error_for

StrPath = str | os.PathLike[str]


@functools.cache
def folder() -> Path:
    """Return the folder of kiln's programs and libraries: a wheel's own, or a checkout's build."""
    package = Path(__file__).resolve().parent
    if (package / "native").is_dir():
        return package / "native"
    build = Path(os.environ.get("KILN_BUILD") or package.parents[2] / "build").resolve()
    if not (build / "client/libkiln.so").exists():
        raise FailedError(
            f"there is no build of kiln in '{build}'\n"
            "  install the package with pip, or set KILN_BUILD to a Meson build folder"
        )
    return build / "client"


def encode(text: StrPath) -> bytes:
    """Return a C string. Names from a model may be any bytes, and survive the round trip."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else os.fsencode(text)
    if b"\0" in data:
        raise UsageError(f"{text!r} holds a null character")
    return data


def encode_optional(text: StrPath | None) -> bytes | None:
    return None if text is None else encode(text)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def readable(data: bytes) -> str:
    """Return a message that can be printed, even if it was cut within a character."""
    return data.decode(errors="replace")


class ErrorStruct(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 4096))

    def exception(self) -> Error:
        return error_for(self.status, readable(self.message))


class Function:
    """A function of a library, which is loaded at the first call."""

    def __init__(self, library: str, name: str, result: Any, *parameters: Any) -> None:
        self._declaration = library, name, result, parameters

    @functools.cached_property
    def raw(self) -> Callable[..., Any]:
        library, name, result, parameters = self._declaration
        return CFUNCTYPE(result, *parameters)((name, _open(library)))

    def __call__(self, *arguments: Any) -> Any:
        return self.raw(*arguments)


class Fallible(Function):
    """A function whose last parameter is a `struct kiln_error *`. A failure is raised."""

    def __init__(self, library: str, name: str, result: Any, *parameters: Any) -> None:
        super().__init__(library, name, result, *parameters, POINTER(ErrorStruct))

    def __call__(self, *arguments: Any) -> Any:
        error = ErrorStruct()
        if result := self.raw(*arguments, error):
            return result
        raise error.exception()


class Handle:
    """Owns a pointer, which is freed by `close` or with the last reference. It keeps `needs`."""

    def __init__(self, pointer: int, free: Function, *needs: object) -> None:
        self._as_parameter_ = c_void_p(pointer)
        self.process = os.getpid()
        self.close = weakref.finalize(self, _release, pointer, free, self.process, needs)
        self.close.atexit = False  # a daemon thread may still be using it


def _release(pointer: int, free: Function, process: int, _needs: object) -> None:
    """A forked child lacks the threads that freeing a session would wait for."""
    if os.getpid() == process:
        free(pointer)


@functools.cache
def _open(library: str) -> ctypes.CDLL:
    if library == REPORTS:  # it finds these two only if they are loaded
        _open(LIBKILN)
        _open(LOADER)
    try:
        return ctypes.CDLL(str(folder() / library))
    except OSError as error:
        raise FailedError(f"cannot load {library}: {error}") from None


def version() -> str:
    """Return the version of kiln, such as "0.1.0"."""
    return decode(Function(LIBKILN, "kiln_version", c_char_p)())


# ---- kiln.h ----

LIBKILN = "libkiln.so"
_plain, _fallible = functools.partial(Function, LIBKILN), functools.partial(Fallible, LIBKILN)

client_open = _fallible("kiln_client_open", c_void_p, c_char_p)
client_close = _plain("kiln_client_close", None, c_void_p)
client_set_timeout = _plain("kiln_client_set_timeout", None, c_void_p, c_uint64)
client_set_token = _fallible("kiln_client_set_token", c_bool, c_void_p, c_char_p)
client_set_tls = _fallible("kiln_client_set_tls", c_bool, c_void_p, c_char_p, c_char_p, c_char_p)
client_set_patience = _plain("kiln_client_set_patience", None, c_void_p, c_uint64)
client_cancel = _plain("kiln_client_cancel", None, c_void_p)

request_from_file = _fallible("kiln_request_from_file", c_void_p, c_char_p)
request_from_memory = _fallible("kiln_request_from_memory", c_void_p, c_char_p, c_size_t, c_char_p)
request_new = _fallible("kiln_request_new", c_void_p)
request_free = _plain("kiln_request_free", None, c_void_p)
request_add_option = _fallible("kiln_request_add_option", c_bool, c_void_p, c_char_p, c_char_p)
request_bind_file = _fallible("kiln_request_bind_file", c_bool, c_void_p, c_char_p, c_char_p)
request_pin_compiler = _fallible("kiln_request_pin_compiler", c_bool, c_void_p, c_char_p)
request_add_backend = _fallible("kiln_request_add_backend", c_bool, c_void_p, c_char_p)
request_add_library_file = _fallible("kiln_request_add_library_file", c_bool, c_void_p, c_char_p)
request_add_library = _fallible(
    "kiln_request_add_library", c_bool, c_void_p, c_char_p, c_char_p, c_size_t
)

ProgressCallback = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_uint64)
DiagnosticCallback = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
SEVERITY_ERROR = 1
request_on_progress = _plain("kiln_request_on_progress", None, c_void_p, ProgressCallback, c_void_p)
request_on_diagnostic = _plain(
    "kiln_request_on_diagnostic", None, c_void_p, DiagnosticCallback, c_void_p
)

compile = _fallible("kiln_compile", c_void_p, c_void_p, c_void_p, c_char_p)
result_free = _plain("kiln_result_free", None, c_void_p)
result_file = _plain("kiln_result_file", c_char_p, c_void_p, c_size_t)
result_texts = {
    name: _plain(f"kiln_result_{name}", c_char_p, c_void_p)
    for name in ("key", "graph_hash", "compiler", "cache")
}
result_numbers = {
    name: _plain(f"kiln_result_{name}", c_uint64, c_void_p)
    for name in (
        "uploaded_bytes",
        "downloaded_bytes",
        "kernels_compiled",
        "kernels_reused",
        "workspace_bytes",
        "weight_bytes",
    )
} | {"compile_ms": _plain("kiln_result_compile_milliseconds", c_uint64, c_void_p)}

HASH_SIZE = 65
hash = _fallible("kiln_hash", c_bool, c_void_p, c_void_p, c_char_p)
check = _fallible("kiln_check", c_bool, c_void_p, c_void_p)


class Cell(ctypes.Structure):
    _fields_ = (
        ("is_set", c_bool),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
        ("text", c_char_p),
    )


class Column(ctypes.Structure):
    _fields_ = (
        ("table", c_char_p),
        ("name", c_char_p),
        ("group", c_char_p),
        ("description", c_char_p),
        ("type", c_int),
        ("count", c_size_t),
        ("cells", POINTER(Cell)),
    )


analyze = _fallible("kiln_analyze", c_void_p, c_void_p, c_void_p, c_char_p)
report_new = _fallible("kiln_report_new", c_void_p)
report_put = _fallible("kiln_report_put", c_bool, c_void_p, POINTER(Column))
report_free = _plain("kiln_report_free", None, c_void_p)
report_column = _plain("kiln_report_column", POINTER(Column), c_void_p, c_size_t)

link, resolve, convert = (
    _fallible(f"kiln_{name}", c_void_p, c_void_p, c_void_p)
    for name in ("link", "resolve", "convert")
)
document_bytes = _plain("kiln_document_bytes", c_void_p, c_void_p)
document_size = _plain("kiln_document_size", c_size_t, c_void_p)
document_free = _plain("kiln_document_free", None, c_void_p)

stats = _fallible("kiln_stats", c_void_p, c_void_p)
targets = _fallible("kiln_targets", c_void_p, c_void_p)
stop = _fallible("kiln_stop", c_bool, c_void_p)
list_count = _plain("kiln_list_count", c_size_t, c_void_p)
list_name = _plain("kiln_list_name", c_char_p, c_void_p, c_size_t)
list_text = _plain("kiln_list_text", c_char_p, c_void_p, c_size_t)
list_number = _plain("kiln_list_number", c_uint64, c_void_p, c_size_t)
list_row = _plain("kiln_list_row", c_void_p, c_void_p, c_char_p, c_size_t)
list_free = _plain("kiln_list_free", None, c_void_p)


# ---- kiln_artifact.h and kiln_loader.h ----

AXIS_FIXED = -1
FORMAT_PB = 1


class Dimension(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("min", c_size_t), ("max", c_size_t))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", ctypes.c_int32),
        ("element_size", ctypes.c_uint32),
        ("rank", c_size_t),
        ("max_shape", POINTER(c_size_t)),
        ("axes", POINTER(ctypes.c_int32)),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int32),
    )


class Descriptor(ctypes.Structure):
    """The fields that this package reads, which are the first."""

    _fields_ = (
        ("abi", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("name", c_char_p),
        ("key", c_char_p),
        ("target", c_char_p),
        ("cpu_features", c_char_p),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("dimension_count", c_size_t),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("dimensions", POINTER(Dimension)),
    )


class Array(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_size_t)),
        ("data", c_void_p),
    )


LOADER = "libkiln-loader.so"
_plain, _fallible = functools.partial(Function, LOADER), functools.partial(Fallible, LOADER)

array_write = _fallible("kiln_array_write", c_bool, POINTER(Array), c_char_p, c_int, c_char_p)
artifact_open = _fallible("kiln_artifact_open", c_void_p, c_char_p)
artifact_close = _plain("kiln_artifact_close", None, c_void_p)
artifact_descriptor = _plain("kiln_artifact_descriptor", POINTER(Descriptor), c_void_p)
session_open = _fallible("kiln_session_open", c_void_p, c_void_p, c_size_t)
session_close = _plain("kiln_session_close", None, c_void_p)
session_set_driver = _fallible("kiln_session_set_driver", c_bool, c_void_p, c_void_p)
session_load_driver = _fallible("kiln_session_load_driver", c_bool, c_void_p, c_char_p)
session_run_into = _fallible(
    "kiln_session_run_into", c_bool, c_void_p, POINTER(Array), c_size_t, POINTER(Array)
)


# ---- kiln_report.h ----

REPORTS = "libkiln-report.so"
_plain, _fallible = functools.partial(Function, REPORTS), functools.partial(Fallible, REPORTS)

report_join = _fallible("kiln_report_join", c_void_p, c_void_p)
report_format = _fallible("kiln_report_format", c_void_p, c_void_p, c_char_p, c_char_p)
text_free = _plain("kiln_text_free", None, c_void_p)
_run = c_void_p, c_void_p, POINTER(Array), c_size_t
profile_steps = _fallible("kiln_profile_steps", c_bool, *_run, c_size_t, c_uint64)
profile_values = _fallible("kiln_profile_values", c_bool, *_run)
diff = _fallible("kiln_diff", c_void_p, c_void_p, c_void_p)

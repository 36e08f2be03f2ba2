"""Exceptions, and the daemon's diagnostics in Python's terms."""

import linecache
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Literal, NamedTuple

_PACKAGE = str(Path(__file__).parent) + "/"
_MARK = re.compile(r"(\n +)at (.+):(\d+)$", re.MULTILINE)
_ADVICE = re.compile(
    r"--(dim|shape|bind) ([^\s=]+)=(VALUE|FILE|[\dx.]*\d)|--(dim|shape|bind|lib)\b"
)
_KEYWORDS = {"dim": "dims", "shape": "shapes", "bind": "bind", "lib": "libs"}


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int


# The mark of the definitions that kiln.lang adds itself, which a user has no need to see.
OWN_PLACE = Place("kiln.lang", 1)


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning. `text` is as the `kiln` command prints it."""

    severity: Literal["error", "warning"]
    text: str

    @property
    def places(self) -> list[Place]:
        """The lines of Python that define the operators at fault, innermost first."""
        places = [Place(file, int(line)) for _, file, line in _MARK.findall(self.text)]
        return [place for place in places if place != OWN_PLACE]

    def __str__(self) -> str:
        return _MARK.sub(_quote_line, _ADVICE.sub(_as_keyword, self.text))


def _quote_line(mark: re.Match[str]) -> str:
    indent, file, line = mark.groups()
    if file == OWN_PLACE.file:
        return ""
    # A library from elsewhere may name any file, so only what could be a program is quoted.
    is_python = file.endswith(".py") or file in linecache.cache
    source = linecache.getline(file, int(line)).strip() if is_python else ""
    return f'{indent}File "{file}", line {line}' + (f"{indent}  {source}" if source else "")


def _as_keyword(advice: re.Match[str]) -> str:
    """Respell a flag of the command, such as `--dim seq=1..8`, as this package's argument."""
    flag, name, value, bare_flag = advice.groups()
    if bare_flag:
        return _KEYWORDS[bare_flag] + "="
    extents = [f"({e.replace('..', ', ')})" if ".." in e else e for e in value.split("x")]
    spelled = f"[{', '.join(extents)}]" if flag == "shape" else extents[0]
    unquoted = name.strip("'")
    return f'{_KEYWORDS[flag]}={{"{unquoted}": {spelled}}}'


class Error(Exception):
    """Something that kiln reports. `diagnostics` has the call's errors and warnings."""

    def __init__(self, message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class RefusedError(Error, ValueError):
    """The model, an input or the request is at fault."""


class UsageError(Error, ValueError):
    """An argument is malformed."""


class UnavailableError(Error, ConnectionError):
    """The daemon is unreachable or busy. Trying again may help."""


class TimedOutError(Error, TimeoutError):
    """The call took longer than its `timeout`."""


class FailedError(Error, RuntimeError):
    """kiln, its C compiler, the memory or the disk failed."""


class CompileWarning(UserWarning):
    """A warning from the daemon about a model."""


# Tracebacks then show the names that users can import.
for _public in (Error, *Error.__subclasses__(), CompileWarning):
    _public.__module__ = "kiln"

_BY_STATUS = {1: RefusedError, 2: UsageError, 3: UnavailableError, 5: TimedOutError}


def error_for(status: int, message: str) -> Error:
    """Make the exception for an `enum kiln_status`."""
    diagnostic = Diagnostic("error", message)
    return _BY_STATUS.get(status, FailedError)(str(diagnostic), [diagnostic])


def with_diagnostics(error: Error, diagnostics: list[Diagnostic]) -> Error:
    """Return the error with all that the daemon said, since libkiln's message is only the first."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    if not (errors and errors[0].text.startswith(error.diagnostics[0].text)):
        errors += error.diagnostics
        diagnostics = diagnostics + error.diagnostics
    return type(error)("\n".join(map(str, errors)), diagnostics)


def _user_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside this package, and how far it is above our caller's."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_place() -> Place:
    """Return the line that called into this package."""
    frame, _ = _user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def warn(diagnostic: Diagnostic) -> None:
    warnings.warn(str(diagnostic), CompileWarning, stacklevel=_user_frame()[1] + 1)

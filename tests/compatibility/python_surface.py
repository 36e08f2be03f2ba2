"""Lists the Python package's public names and parameters, one fact to a line."""

import importlib
import inspect
from collections.abc import Iterator
from typing import Any

_MODULES = ("kiln", "kiln.backend", "kiln.lang", "kiln.marvell", "kiln.regions")

# Programs only receive the other classes.
_CONSTRUCTED = {"Column", "Domain", "Key", "Library", "Model", "Server", "Simulator"}

# The other members of kiln.lang's classes serve its own tracing.
_LANG_MEMBERS = {"domain", "name", "overload", "rank", "size", "version"}

_REQUIRES = " requires an argument"


def of_package() -> Iterator[str]:
    for module in map(importlib.import_module, _MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield from _class(path, value) if inspect.isclass(value) else _member(path, value)


def broken(old: set[str], new: set[str]) -> set[str]:
    """A fact may not go, but for a requirement: an old function may lose one, and not gain one."""
    lost = {fact for fact in old - new if _REQUIRES not in fact}
    gained = {fact for fact in new - old if _REQUIRES in fact and fact.split()[0] in old}
    return lost | gained


def _class(path: str, kind: type) -> Iterator[str]:
    yield path
    if kind.__name__ in _CONSTRUCTED:
        yield from _parameters(path, kind)
    if issubclass(kind, Exception):
        yield from (f"{path} derives from {base.__name__}" for base in kind.__mro__[1:-2])
    if issubclass(kind, tuple):  # programs unpack it
        yield f"{path} is exactly {', '.join(inspect.get_annotations(kind))}"
    for owner in kind.__mro__:
        if owner.__module__.split(".")[0] == "kiln":
            for name in {*vars(owner), *inspect.get_annotations(owner)}:
                if name in _LANG_MEMBERS if path.startswith("kiln.lang.") else name[0] != "_":
                    yield from _member(f"{path}.{name}", getattr(kind, name, None))


def _member(path: str, value: Any) -> Iterator[str]:
    yield path
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from _parameters(path, value)


def _parameters(path: str, function: Any) -> Iterator[str]:
    given = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    for position, parameter in enumerate(given):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path} takes any {parameter.kind.description.split()[1]} arguments"
            continue
        name = "" if parameter.kind is parameter.POSITIONAL_ONLY else f" {parameter.name}"
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
        yield f"{path} takes{name}{place}"
        if parameter.default is parameter.empty:
            yield f"{path}{_REQUIRES}{name}{place}"
        else:
            yield f"{path} has the default {parameter.name}={parameter.default!r}"

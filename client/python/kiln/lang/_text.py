"""A library's text while its names are still open, and the spelling of Python's values in it."""

import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from kiln import _arrays
from kiln._errors import UsageError

# Python shares a subexpression where text repeats it, so a short loop could double it for ever.
_MAX_TERMS = 100_000

RESERVED = frozenset(
    "and or not in else require true false inf nan where sum prod max min".split()  # noqa: SIM905
)


class Phrase:
    """A template whose each `{}` stands for a part. A string among the parts stands for itself."""

    def __init__(self, template: str, *parts: "Phrase | str") -> None:
        self.template, self.parts = template, parts
        self.terms: int = 1 + sum(part.terms for part in parts if isinstance(part, Phrase))
        if self.terms > _MAX_TERMS:
            raise UsageError(
                f"the expression has more than {_MAX_TERMS} terms once it is written out\n"
                "  give what it repeats a tensor of its own, with compute"
            )

    def render(self, spell: "Callable[[Name], str]") -> str:
        parts = [part if isinstance(part, str) else part.render(spell) for part in self.parts]
        return self.template.format(*parts)

    def names(self) -> "Iterator[Name]":
        for part in self.parts:
            if isinstance(part, Phrase):
                yield from part.names()


class Name(Phrase):
    """A tensor, an index, a symbol or an attribute. It is spelled `hint` if that is free."""

    def __init__(self, hint: str) -> None:
        super().__init__("")
        self.hint = hint

    def render(self, spell: "Callable[[Name], str]") -> str:
        return spell(self)

    def names(self) -> "Iterator[Name]":
        yield self

    def __format__(self, _: str) -> str:
        """In an f-string it is a placeholder, which the compiler fills in."""
        return f"{{{self.hint}}}"


def listed(parts: Iterable[Phrase | str]) -> Phrase:
    parts = list(parts)
    return Phrase(", ".join(["{}"] * len(parts)), *parts)


def is_word(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII) is not None


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def kind_of(value: Any) -> str:
    """Return the kind of attribute that a value suggests."""
    if isinstance(value, list | tuple):
        kinds = {kind_of(item) for item in value} or {"int"}
        if kinds in ({"int"}, {"float"}, {"int", "float"}, {"string"}):
            return min(kinds) + "s"
    for kind, (types, _) in _KINDS.items():
        if isinstance(value, types):
            return kind
    raise TypeError(f"an attribute can't be {value!r}")


def spell(value: Any, kind: str) -> str:
    """Return the text of an attribute's value. An element type serves as ONNX's number for it."""
    if kind.endswith("s") and isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(spell(item, kind[:-1]) for item in value)}]"
    if kind not in _KINDS or not isinstance(value, _KINDS[kind][0]):
        raise TypeError(f"expected {kind}, not {value!r}")
    return _KINDS[kind][1](value)


def as_integer(value: Any) -> int:
    return _arrays.type_code(value) if isinstance(value, type | np.dtype) else int(value)


def _spell_tensor(array: _arrays.Array) -> str:
    name = _arrays.type_name(array.dtype)
    if re.match(r"u?int[24]$|float[46]e", name):
        raise TypeError(f"a constant can't be of {name}; use a wider type and a Cast")
    elements = _arrays.stored(array).ravel()
    if name == "bool" or re.match(r"b?float\d", name):  # a narrow float is written as its bits
        elements = elements.view(f"u{array.itemsize}")
    shape = f"[{','.join(map(str, array.shape))}]" if array.ndim else ""
    return f"{name}{shape} {{{', '.join(map(repr, elements.tolist()))}}}"


_KINDS: dict[str, tuple[tuple[type, ...], Callable[[Any], str]]] = {
    "int": ((numbers.Integral, np.bool_, type, np.dtype), lambda value: str(as_integer(value))),
    "float": ((numbers.Real,), lambda value: repr(float(value))),
    "string": ((str,), quote),
    "tensor": ((np.ndarray,), _spell_tensor),
}

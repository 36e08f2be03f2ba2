"""Expressions over sizes, attributes, indices and elements."""

import numbers
from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from typing import Any, NoReturn

import numpy as np

from kiln._errors import UsageError
from kiln.lang._text import RESERVED, Name, Phrase, is_word, listed, quote


class Level(IntEnum):
    """How tightly an expression binds."""

    CHOICE = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    ATOM = auto()


Binary = Callable[["Scalar", Any], "Scalar"]


def _binary(symbol: str, level: Level) -> tuple[Binary, Binary]:
    """Return an operator's method, and its reflection."""

    def apply(left: Any, right: Any) -> Any:
        if not (_is_operand(left) and _is_operand(right)):
            return NotImplemented
        if level in (Level.AND, Level.OR):
            left, right = _condition(left), _condition(right)
        # The text would read `a < b == c` as a chain.
        left = within(left, level + (level == Level.COMPARISON))
        return Scalar(f"{{}} {symbol} {{}}", left, within(right, level + 1), level=level)

    return apply, lambda right, left: apply(left, right)


class Scalar(Phrase):
    """A number or a truth value that is known only when a model is compiled or run.

    It has Python's arithmetic and comparisons, with `&`, `|` and `~` for logic.
    """

    level = Level.ATOM
    __array_ufunc__ = None  # NumPy's numbers then leave the operation to us

    def __init__(self, template: str, *parts: Phrase | str, level: Level = Level.ATOM) -> None:
        super().__init__(template, *parts)
        self.level = level

    __add__, __radd__ = _binary("+", Level.SUM)
    __sub__, __rsub__ = _binary("-", Level.SUM)
    __mul__, __rmul__ = _binary("*", Level.PRODUCT)
    __truediv__, __rtruediv__ = _binary("/", Level.PRODUCT)
    __floordiv__, __rfloordiv__ = _binary("//", Level.PRODUCT)
    __mod__, __rmod__ = _binary("%", Level.PRODUCT)
    __and__, __rand__ = _binary("and", Level.AND)
    __or__, __ror__ = _binary("or", Level.OR)
    __lt__ = _binary("<", Level.COMPARISON)[0]
    __le__ = _binary("<=", Level.COMPARISON)[0]
    __gt__ = _binary(">", Level.COMPARISON)[0]
    __ge__ = _binary(">=", Level.COMPARISON)[0]
    __eq__ = _binary("==", Level.COMPARISON)[0]  # type: ignore[assignment]
    __ne__ = _binary("!=", Level.COMPARISON)[0]  # type: ignore[assignment]
    __hash__ = Phrase.__hash__

    def __neg__(self) -> "Scalar":
        return Scalar("-{}", within(self, Level.ATOM), level=Level.SIGN)

    def __invert__(self) -> "Scalar":
        return Scalar("not {}", within(_condition(self), Level.NOT), level=Level.NOT)

    def __abs__(self) -> "Scalar":
        return call("abs", self)

    def __pow__(self, exponent: Any) -> "Scalar":
        return call("pow", self, exponent)

    def __rpow__(self, base: Any) -> "Scalar":
        return call("pow", base, self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"'{self!r}' has no value yet, so Python can't decide by it\n"
            "  use where(c, a, b) to choose, require(c) to insist, and (a < b) & (b < c) to combine"
        )

    def __repr__(self) -> str:
        return self.render(lambda name: name.hint)


class Number(Scalar):
    def __init__(self, value: int | float) -> None:
        text = repr(value).lower()
        super().__init__("{}", text, level=Level.SIGN if text[0] == "-" else Level.ATOM)
        self.value = value


class Index(Name, Scalar):
    """Runs over an axis."""


class Attribute(Name, Scalar):
    def __init__(self, name: str, kind: str) -> None:
        super().__init__(name)
        self.kind = kind

    def __getitem__(self, position: Any) -> Scalar:
        return Scalar("{}[{}]", self, scalar(position))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"the length of '{self.hint}' isn't known yet; take its items one by one")


class Symbol(Name, Scalar):
    """Stands for a size or an element type. With a star, as in `[*batch, n]`, for any sizes."""

    def __iter__(self) -> Iterator["Group"]:
        yield Group(self)


class Group(Phrase):
    """Any number of sizes or indices."""

    def __init__(self, name: Name) -> None:
        super().__init__("{}...", name)
        self.name = name


def symbols(names: str) -> tuple[Symbol, ...]:
    """Return a symbol for each word, as in `T, batch, n = symbols("T batch n")`.

    Definitions may share symbols: each call of an operator finds their values afresh.
    """
    words = names.replace(",", " ").split()
    for word in words:
        if not is_word(word) or word in RESERVED:
            raise UsageError(f"'{word}' can't name a symbol")
    return tuple(map(Symbol, words))


def _is_operand(value: Any) -> bool:
    return isinstance(value, Scalar | numbers.Real | np.bool_ | str)


def _condition(operand: Any) -> Scalar:
    """Whoever writes `i & 3` means bits, and would silently get logic."""
    value = scalar(operand)
    is_number = isinstance(value, Number) and not isinstance(value.value, bool)
    if is_number or isinstance(value, Index) or Level.SUM <= value.level <= Level.SIGN:
        raise TypeError(
            f"&, | and ~ combine conditions, not the bits of '{value!r}'\n"
            "  put each comparison in parentheses, or use % and // for bits"
        )
    if isinstance(value, Number | Attribute) or Level.OR <= value.level <= Level.COMPARISON:
        return value
    return call("truth", value)  # only the compiler knows an element's type


def scalar(value: Any) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, str):
        return Scalar("{}", quote(value))
    if _is_operand(value):
        return Number(value.item() if isinstance(value, np.generic) else value)
    advice = "; give it its indices, as in x[i]" if isinstance(value, Name) else ""
    raise TypeError(f"expected a number, a size or an element, not {value!r}{advice}")


def within(value: Any, level: int) -> Scalar:
    """Return the value as an operand that must bind at least that tightly."""
    operand = scalar(value)
    return operand if operand.level >= level else Scalar("({})", operand)


def call(function: Phrase | str, *arguments: Any) -> Scalar:
    return Scalar("{}({})", function, listed(map(scalar, arguments)))

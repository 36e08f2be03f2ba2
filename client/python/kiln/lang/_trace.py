"""Records what a decorated function does with its tensors."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from kiln._errors import Place, UsageError, user_place
from kiln.lang._scalars import Attribute, Group, Index, Scalar, Symbol, scalar
from kiln.lang._text import RESERVED, Name, Phrase, listed

if TYPE_CHECKING:
    from kiln.lang._operator import Operator

_current = ContextVar["Trace | None"]("trace", default=None)


@dataclass(frozen=True)
class Line:
    """A clause, a node or a statement, and the line of Python that made it."""

    place: Place
    text: str


Binary = Callable[["Tensor", Any], "Tensor"]


def _binary(operator: str) -> tuple[Binary, Binary]:
    return (lambda a, b: a.trace.apply(operator, a, b), lambda b, a: b.trace.apply(operator, a, b))


class Tensor(Name):
    """An input, or something computed from the inputs.

    In a composite it has Python's operators, with ONNX's meaning. In a tensor expression, and only
    there, `x[i, j]` is an element.
    """

    __array_ufunc__ = None  # NumPy's arrays then leave the operation to us

    def __init__(self, trace: "Trace", hint: str) -> None:
        super().__init__(hint)
        self.trace = trace

    @property
    def rank(self) -> Scalar:
        return Scalar("rank({})", self)

    def size(self, axis: Any) -> Scalar:
        return Scalar("size({}, {})", self, scalar(axis))

    def __getitem__(self, indices: Any) -> Scalar:
        self.trace.check_indexing()
        indices = indices if isinstance(indices, tuple) else (indices,)
        return Scalar(
            "{}[{}]", self, listed(i if isinstance(i, Group) else scalar(i) for i in indices)
        )

    __add__, __radd__ = _binary("Add")
    __sub__, __rsub__ = _binary("Sub")
    __mul__, __rmul__ = _binary("Mul")
    __truediv__, __rtruediv__ = _binary("Div")
    __pow__, __rpow__ = _binary("Pow")
    __matmul__, __rmatmul__ = _binary("MatMul")
    __and__, __rand__ = _binary("And")
    __or__, __ror__ = _binary("Or")
    __lt__, __gt__ = _binary("Less")[0], _binary("Greater")[0]
    __le__, __ge__ = _binary("LessOrEqual")[0], _binary("GreaterOrEqual")[0]
    __eq__ = _binary("Equal")[0]  # type: ignore[assignment]
    __hash__ = Name.__hash__

    def __ne__(self, other: Any) -> "Tensor":  # type: ignore[override]
        return ~self.trace.apply("Equal", self, other)

    def __neg__(self) -> "Tensor":
        return self.trace.apply("Neg", self)

    def __invert__(self) -> "Tensor":
        return self.trace.apply("Not", self)

    def __abs__(self) -> "Tensor":
        return self.trace.apply("Abs", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no values yet, so Python can't decide by it; use op.Where")

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} can't be unpacked; an operator takes outputs=N to give more")

    def __repr__(self) -> str:
        return f"the tensor '{self.hint}'"


class Trace:
    """A definition that is being made. Each kind of body has a subclass."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.attributes: list[Attribute] = []
        self.clauses: list[tuple[Place, Phrase]] = []
        self.body: list[tuple[Place, Phrase]] = []
        self.opsets: dict[str, int] = {}
        self.callees: list[Operator] = []
        self.axes: dict[str, Scalar] = {}  # for a size's symbol, an axis that it equals

    @classmethod
    def current(cls, user: str) -> Self:
        """Return the running trace, which `user` needs to be of this class."""
        if not isinstance(trace := _current.get(), cls):
            raise UsageError(f"{user} belongs in a function under {cls.decorators()}")
        return trace

    @staticmethod
    def is_running() -> bool:
        return _current.get() is not None

    @staticmethod
    def decorators() -> str:
        return "@composite or @expression"

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def apply(self, operator: str, *inputs: Any) -> Tensor:
        raise TypeError("a tensor expression computes with elements, as in x[i] + 1")

    def check_indexing(self) -> None:
        pass

    def copy(self, tensor: Tensor) -> Tensor:
        raise NotImplementedError

    def add(self, lines: list[tuple[Place, Phrase]], phrase: Phrase) -> None:
        for name in phrase.names():
            if isinstance(name, Tensor) and name.trace is not self:
                raise UsageError(f"{name!r} belongs to another definition")
        lines.append((user_place(), phrase))

    def spell(self, outputs: Sequence[Tensor]) -> dict[int, str]:
        """Choose a spelling for each name, by its id. Symbols and attributes keep theirs."""
        names = [name for _, phrase in self.clauses + self.body for name in phrase.names()]
        spellings = {id(n): n.hint for n in names if isinstance(n, Symbol | Attribute)}
        symbols = {name.hint for name in names if isinstance(name, Symbol)}
        if shared := symbols & {name.hint for name in (*self.inputs, *self.attributes)}:
            raise UsageError(f"'{min(shared)}' names both a symbol and a parameter")
        taken = dict.fromkeys({*RESERVED, *symbols, *(name.hint for name in self.attributes)}, 1)
        for name in (*self.inputs, *outputs, *names):
            if id(name) not in spellings:
                spellings[id(name)] = _free_spelling(name.hint, taken)
        return spellings

    def check_clauses(self, outputs: Sequence[Tensor]) -> None:
        boundary = {id(tensor) for tensor in (*self.inputs, *outputs)}
        for place, clause in self.clauses:
            for name in clause.names():
                if isinstance(name, Tensor | Index) and id(name) not in boundary:
                    raise UsageError(
                        f"a relation is about inputs and outputs, and '{name.hint}' is neither\n"
                        f'  File "{place.file}", line {place.line}'
                    )


def _free_spelling(hint: str, taken: dict[str, int]) -> str:
    """`taken` has, for each spelling, how many have been made from it."""
    spelling = stem = re.sub(r"\W", "_", hint, flags=re.ASCII)
    while spelling in taken:
        taken[stem] += 1
        spelling = f"{stem}_{taken[stem]}"
    taken[spelling] = 1
    return spelling

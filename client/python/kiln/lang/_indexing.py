"""Tensor expressions: tensors and reductions whose indices are a function's parameters."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from kiln._errors import UsageError
from kiln.lang._scalars import Group, Index, Level, Scalar, scalar, within
from kiln.lang._text import Phrase, listed
from kiln.lang._trace import Tensor, Trace

Element = Callable[..., Any]


class ExpressionTrace(Trace):
    @staticmethod
    def decorators() -> str:
        return "@expression"

    def copy(self, tensor: Tensor) -> Tensor:
        return compute(lambda *i: tensor[i])


def compute(element: Element, shape: Sequence[Any] | None = None) -> Tensor:
    """Return the tensor that has `element(i, j, ...)` at each index.

    A starred parameter, as in `lambda *rows, j`, stands for any number of axes. An index whose
    size is None or `...`, or isn't given, takes it from the relation, or else from the first place
    where it is a whole subscript.
    """
    trace = ExpressionTrace.current("compute")
    indices, value = _evaluate(element, shape)
    tensor = Tensor(trace, "t")
    trace.add(trace.body, Phrase("{}[{}] = {}", tensor, indices, value))
    return tensor


def _reduction(name: str, noun: str) -> Callable[..., Scalar]:
    def reduction(element: Element, *extents: Any) -> Scalar:
        ExpressionTrace.current(name)
        return Scalar("{}[{}]({})", name, *_evaluate(element, extents or None))

    reduction.__name__ = reduction.__qualname__ = name
    reduction.__doc__ = f"Return the {noun} of `element(k, ...)`, with indices as for `compute`."
    return reduction


def _evaluate(element: Element, extents: Sequence[Any] | None) -> tuple[Phrase, Scalar]:
    """Call the function on new indices, and return their declarations and its result."""
    if not inspect.isfunction(element):
        raise TypeError(f"expected a function of indices, as in lambda i: x[i], not {element!r}")
    # A parameter with a default is Python's way to capture a loop's variable.
    parameters = [p for p in inspect.signature(element).parameters.values() if p.default is p.empty]
    ordered: list[Phrase] = []
    named: dict[str, Phrase] = {}
    declarations = []
    for parameter, extent in _pair(parameters, extents):
        index, declaration = _declare(parameter.name, extent)
        declarations.append(declaration)
        if parameter.kind is parameter.KEYWORD_ONLY:
            named[parameter.name] = index
        else:
            ordered.append(index)
    return listed(declarations), scalar(element(*ordered, **named))


def _declare(name: str, extent: Any) -> tuple[Phrase, Phrase]:
    """A group of indices gets the sizes of the relation's group by having its name."""
    if extent is ... or isinstance(extent, Group):
        group = Group(Index(name)) if extent is ... else extent
        return group, group
    index = Index(name)
    return index, index if extent is None else Phrase("{} < {}", index, within(extent, Level.SUM))


def _pair(
    parameters: list[inspect.Parameter], extents: Sequence[Any] | None
) -> list[tuple[inspect.Parameter, Any]]:
    """Give each extent its parameter. A starred one takes those that the others leave."""
    star = next((i for i, p in enumerate(parameters) if p.kind is p.VAR_POSITIONAL), None)
    if extents is None:
        return [(parameter, ... if i == star else None) for i, parameter in enumerate(parameters)]
    spare = len(extents) - len(parameters)
    if spare < -1 if star is not None else spare != 0:
        raise UsageError(f"{len(extents)} sizes don't fit a function of {len(parameters)} indices")
    if star is not None:
        parameters = parameters[:star] + [parameters[star]] * (spare + 1) + parameters[star + 1 :]
    return list(zip(parameters, extents, strict=True))


sum = _reduction("sum", "sum")
prod = _reduction("prod", "product")
max = _reduction("max", "greatest")
min = _reduction("min", "least")

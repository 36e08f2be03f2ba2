"""The clauses of a type relation. They may stand anywhere in a definition, in any order.

A `message` replaces the compiler's own when the clause fails. In it, `{n}` shows a symbol, an
attribute or an input's type.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln import _arrays
from kiln.lang._scalars import Group, Scalar, Symbol, scalar
from kiln.lang._text import Phrase, listed, quote
from kiln.lang._trace import Tensor, Trace

ElementType = npt.DTypeLike | Scalar | None

_CLASSES = {np.floating: "floating", np.integer: "integer"}


def expect(
    tensor: Tensor,
    dtype: ElementType,
    shape: Sequence[Any] | None = None,
    message: str | None = None,
) -> Tensor:
    """State the type of an input or output, as in `expect(x, T, [*batch, n, 2 * n])`. Return it.

    None stands for any element type, size or shape, and `...` for any number of sizes.
    """
    if not isinstance(tensor, Tensor) or isinstance(shape, str | Phrase):
        raise TypeError("expect takes a tensor, an element type and a list of sizes")
    sizes = [...] if shape is None else list(shape)
    axes = Phrase("[{}]", listed(map(_size, sizes))) if sizes else ""
    _state(Phrase("{}: {}{}", tensor, _element_type(dtype), axes), message)
    _note_axes(tensor, sizes)
    return tensor


def require(condition: Scalar | bool, message: str | None = None) -> None:
    """State a condition on sizes and attributes. `require(m == n // 2)` also defines `m`."""
    _state(Phrase("require {}", scalar(condition)), message)


def among(symbol: Symbol, dtypes: Sequence[Any], message: str | None = None) -> None:
    """State what an element type may be. `np.floating` and `np.integer` stand for their classes."""
    names = (_CLASSES.get(dtype) or _arrays.type_name(dtype) for dtype in dtypes)
    _state(Phrase("{} in ({})", symbol, listed(names)), message)


def same_type(*tensors: Tensor | Symbol, message: str | None = None) -> None:
    """State that the tensors have one element type and one shape."""
    _state(Phrase("same_type({})", listed(tensors)), message)


def broadcast(*tensors: Tensor | Symbol, message: str | None = None) -> None:
    """State one element type, and that the last has the shape that the others broadcast to."""
    _state(Phrase("broadcast({})", listed(tensors)), message)


def reduce(
    x: Tensor | Symbol,
    y: Tensor | Symbol,
    axes: Any = (),
    keepdims: Any = False,
    message: str | None = None,
) -> None:
    """State one element type, and that `y` is `x` reduced over the axes, or over all if none."""
    is_list = isinstance(axes, list | tuple)
    over = Phrase("[{}]", listed(map(scalar, axes))) if is_list else scalar(axes)
    keep = scalar(int(keepdims) if isinstance(keepdims, bool) else keepdims)
    _state(Phrase("reduce({})", listed([x, y, over, keep])), message)


def _state(clause: Phrase, message: str | None) -> None:
    trace = Trace.current("a relation")
    trace.add(trace.clauses, Phrase("{} else {}", clause, quote(message)) if message else clause)


def _element_type(dtype: ElementType) -> Phrase | str:
    if isinstance(dtype, Scalar):
        return dtype
    return "?" if dtype is None else _arrays.type_name(dtype)


def _size(size: Any) -> Phrase | str:
    if size is None or size is ...:
        return "?" if size is None else "..."
    return size if isinstance(size, Group) else scalar(size)


def _note_axes(tensor: Tensor, sizes: list[Any]) -> None:
    """Remember where a composite can measure each symbol."""
    groups = [axis for axis, size in enumerate(sizes) if size is ... or isinstance(size, Group)]
    for axis, size in enumerate(sizes):
        if isinstance(size, Symbol) and not (groups and groups[0] < axis < groups[-1]):
            position = axis - len(sizes) if groups and axis > groups[0] else axis
            tensor.trace.axes.setdefault(size.hint, tensor.size(position))

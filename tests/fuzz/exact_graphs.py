"""A seeded generator of graphs over every element type that C has, whose results are exact.

Each node's value is computed with NumPy as the node is added. Integers wrap around, and floats are
halves of whole numbers, with a few infinities and NaNs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from fuzz.growing import GrowingGraph
from harness.models import Tensor, type_code

_BYTES = ("int8", "uint8")
_INTEGERS = (*_BYTES, "int16", "uint16", "int32", "uint32", "int64", "uint64")
_TYPES = (*_INTEGERS, "float16", "float32", "float32", "float64", "bool", "bool")
_SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 40)
_MAX_FIRST_ELEMENTS, _MAX_ELEMENTS, _MAX_CONVOLVED_ELEMENTS = 6_000, 400_000, 20_000


class ExactGraph(GrowingGraph[onnx.ValueInfoProto, str]):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.options: list[str] = []
        self.tensors: dict[str, Tensor] = {}
        self.values = [self._first_input()]
        with np.errstate(all="ignore"):
            for _ in range(self.random.randint(3, 10)):
                self._grow(attempts=30, branching=0.15)
        used = {name for node in self.nodes for name in node.input}
        self.outputs = [x for x in self.values if x not in used or self.random.random() < 0.07]

    def _first_input(self) -> str:
        """Some have a free dimension, and some are large enough to be shared among threads."""
        shape = self.random.choices(_SIZES, k=self.random.choice((1, 2, 2, 3, 3, 4)))
        while math.prod(shape) > _MAX_FIRST_ELEMENTS:
            shape.pop()
        shape[0] *= self.random.choice((8, 30)) if self.random.random() < 0.12 else 1
        name = self.new_input(self.tensor(self.dtype(), shape))
        if self.random.random() < 0.4:
            axis = self.random.randrange(len(shape))
            size = shape[axis]
            self.inputs[0].type.tensor_type.shape.dim[axis].dim_param = name
            least = self.random.choice((0, 1, size, max(size - 2, 1)))
            self.options.append(f"--dim={name}={least}..{size + self.random.choice((0, 1, 20))}")
        return name

    def _step(self, x: str) -> str | None:
        y = self.random.choice(_STEPS)(self, x, self.tensors[x])
        fits = y and self.tensors[y].size <= _MAX_ELEMENTS and self.tensors[y].ndim <= 5
        return y if fits else None

    def _name(self, tensor: Any) -> str:
        name = f"g{self.seed}_{len(self.tensors)}"
        self.tensors[name] = np.asarray(tensor)
        return name

    def dtype(self) -> str:
        return self.random.choice(_TYPES)

    def tensor(self, dtype: Any, shape: Sequence[int]) -> Tensor:
        chance, kind = self.numbers.random(shape), np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(chance < self.random.choice((0.05, 0.5, 0.95)))
        if kind == "f":
            halves = np.round(self.numbers.normal(0, self.random.choice((4, 40, 300)), shape)) / 2
            odd = self.numbers.choice([np.nan, np.inf, -np.inf, -0.0], shape)
            return np.where(chance < self.random.choice((0, 0, 0.03)), odd, halves).astype(dtype)
        limits = np.iinfo(dtype)
        small = self.numbers.integers(max(limits.min, -9), 9, shape, dtype)
        edges = self.numbers.choice(np.array([limits.min, limits.max, 0, 1], dtype), shape)
        large = self.numbers.integers(limits.min, limits.max, shape, dtype)
        is_small = chance < self.random.choice((0.3, 1))
        return np.where(is_small, small, np.where(chance > 0.85, edges, large))

    def new_input(self, tensor: Tensor) -> str:
        name = self._name(tensor)
        self.inputs.append(
            helper.make_tensor_value_info(name, type_code(tensor.dtype), tensor.shape)
        )
        return name

    def constant(self, tensor: Any) -> str:
        name = self._name(tensor)
        self.weights.append(onnx.numpy_helper.from_array(self.tensors[name], name))
        return name

    def given(self, tensor: Tensor) -> str:
        """Return an input or a weight."""
        return self.random.choice((self.new_input, self.constant))(tensor)

    def operand(self, dtype: Any, shape: tuple[int, ...], broadcasts: bool = True) -> str:
        kind = (np.dtype(dtype), shape)
        earlier = [x for x in self.values if (self.tensors[x].dtype, self.tensors[x].shape) == kind]
        if earlier and self.random.random() < 0.4:
            return self.random.choice(earlier)
        if broadcasts and self.random.random() < 0.6:
            kept = shape[self.random.randint(0, len(shape)) :]
            shape = tuple(1 if self.random.random() < 0.4 else size for size in kept)
        return self.given(self.tensor(dtype, shape))

    def add(self, kind: str, inputs: Sequence[str], result: Any, **attributes: Any) -> str:
        name = self._name(result)
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def cast(self, x: str, dtype: Any) -> str:
        return self.add("Cast", [x], self.tensors[x].astype(dtype), to=type_code(dtype))


# Each operator, what it computes, and NumPy's letters for the kinds of type that it takes.
Rule = tuple[str, Callable[..., Any], str]

_UNARY: list[Rule] = [
    ("Not", np.logical_not, "b"),
    ("BitwiseNot", np.invert, "iu"),
    ("Abs", np.abs, "iuf"),
    ("Sign", np.sign, "iu"),
    ("Neg", np.negative, "if"),
    ("Relu", lambda a: np.maximum(a, 0), "if"),
    ("Floor", np.floor, "f"),
    ("Ceil", np.ceil, "f"),
    ("Round", np.rint, "f"),
    ("IsNaN", np.isnan, "f"),
    ("IsInf", np.isinf, "f"),
]
_BINARY: list[Rule] = [
    ("And", np.logical_and, "b"),
    ("Or", np.logical_or, "b"),
    ("Xor", np.logical_xor, "b"),
    ("Equal", np.equal, "biuf"),
    ("Less", np.less, "iuf"),
    ("GreaterOrEqual", np.greater_equal, "iuf"),
    ("Min", np.minimum, "iuf"),
    ("Max", np.maximum, "iuf"),
    ("Add", np.add, "iuf"),
    ("Sub", np.subtract, "iuf"),
    ("Mul", np.multiply, "iu"),
    ("Div", lambda a, b: (a - np.fmod(a, b)) // b, "iu"),
    ("Mod", np.mod, "iu"),
    ("BitwiseAnd", np.bitwise_and, "iu"),
    ("BitwiseOr", np.bitwise_or, "iu"),
    ("BitwiseXor", np.bitwise_xor, "iu"),
    ("LEFT", np.left_shift, "u"),
    ("RIGHT", np.right_shift, "u"),
]
_REDUCTIONS: list[Rule] = [
    ("ReduceMax", np.maximum.reduce, "biuf"),
    ("ReduceMin", np.minimum.reduce, "biuf"),
    ("ReduceSum", np.add.reduce, "iuf"),
    ("ReduceProd", np.multiply.reduce, "iu"),
]


def _pick(g: ExactGraph, rules: list[Rule], a: Tensor) -> tuple[str, Callable[..., Any]]:
    return g.random.choice([rule[:2] for rule in rules if a.dtype.kind in rule[2]])


def _sums_exactly(a: Tensor) -> bool:
    if a.dtype.kind != "f":
        return a.dtype.kind != "b"
    return bool(a.dtype != np.float16 and np.abs(a[np.isfinite(a)]).sum() < 1e6)


def _cast(g: ExactGraph, x: str, a: Tensor) -> str | None:
    """ONNX leaves open what becomes of a float that an integer can't hold."""
    dtype = g.dtype()
    if a.dtype.kind == "f" and dtype in _INTEGERS:
        limits = np.iinfo(dtype)
        if not (limits.min <= float(a.min()) and float(a.max()) < limits.max):
            return None
    return g.cast(x, dtype)


def _unary(g: ExactGraph, x: str, a: Tensor) -> str | None:
    kind, function = _pick(g, _UNARY, a)
    return g.add(kind, [x], function(a))


def _binary(g: ExactGraph, x: str, a: Tensor) -> str | None:
    kind, function = _pick(g, _BINARY, a)
    operands = g.random.sample([x, g.operand(a.dtype, a.shape)], 2)
    left, right = (g.tensors[name] for name in operands)
    if kind in ("Div", "Mod") and np.isin(right, (0, -1)).any():
        return None
    if kind in ("LEFT", "RIGHT"):
        return g.add("BitShift", operands, function(left, right), direction=kind)
    return g.add(kind, operands, function(left, right))


def _clip(g: ExactGraph, x: str, a: Tensor) -> str | None:
    low, high = np.sort(g.tensor(a.dtype, [2]))
    if a.dtype.kind == "b" or np.isnan(high):
        return None
    return g.add("Clip", [x, g.constant(low), g.constant(high)], np.clip(a, low, high))


def _where(g: ExactGraph, x: str, a: Tensor) -> str | None:
    if a.dtype.kind == "b" and g.random.random() < 0.7:
        dtype = g.dtype()
        operands = [x, g.operand(dtype, a.shape), g.operand(dtype, a.shape)]
    else:
        choices = g.random.sample([x, g.operand(a.dtype, a.shape)], 2)
        operands = [g.operand(bool, a.shape), *choices]
    condition, then, otherwise = (g.tensors[name] for name in operands)
    return g.add("Where", operands, np.where(condition, then, otherwise))


def _reshape(g: ExactGraph, x: str, a: Tensor) -> str | None:
    size = g.random.choice([size for size in range(1, 65) if a.size % size == 0])
    shape = g.random.choice(([size, -1], [-1, size], [-1]))
    return g.add("Reshape", [x, g.constant(shape)], a.reshape(shape))


def _lookup(g: ExactGraph, x: str, a: Tensor) -> str | None:
    """The compiler may prove that such an index needs no check."""
    if a.dtype.kind == "f" or int(a.min()) < -256 or int(a.max()) > 255:
        return None
    table = g.tensor(g.dtype(), [256])
    return g.add("Gather", [g.constant(table), g.cast(x, np.int64)], table[a.astype(np.int64)])


def _transpose(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    order = [*g.random.sample([i for i in range(a.ndim) if i != axis], a.ndim - 1), axis]
    return g.add("Transpose", [x], a.transpose(order), perm=order)


def _slice(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    start, step = g.random.randrange(a.shape[axis]), g.random.choice((1, 2, 3, -1, -2))
    limits = [g.constant([number]) for number in (start, step * 10**9, axis, step)]
    return g.add("Slice", [x, *limits], a.take(range(a.shape[axis])[start::step], axis))


def _pad(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    before = [g.random.choice((0, 1, 3)) for _ in a.shape]
    after = [2 * (i == axis) for i in range(a.ndim)]
    mode: Any = g.random.choice(("constant", "constant", "edge", "wrap"))
    fill = g.tensor(a.dtype, [])
    filling = {"constant_values": fill} if mode == "constant" else {}
    padded = np.pad(a, list(zip(before, after, strict=True)), mode, **filling)
    return g.add("Pad", [x, g.constant(before + after), g.constant(fill)], padded, mode=mode)


def _concat(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    parts = g.random.sample([x, g.operand(a.dtype, a.shape, broadcasts=False)], 2)
    return g.add("Concat", parts, np.concatenate([g.tensors[p] for p in parts], axis), axis=axis)


def _reduce(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    """A result that is taken off its own input invites a staged kernel."""
    kind, function = _pick(g, _REDUCTIONS, a)
    if kind == "ReduceSum" and not _sums_exactly(a):
        return None
    axes, keeps = tuple({axis, g.random.randrange(a.ndim)}), g.random.random() < 0.5
    result = function(a, axes, a.dtype, keepdims=keeps)
    y = g.add(kind, [x, g.constant(axes)], result, keepdims=int(keeps))
    return g.add("Sub", [x, y], a - result) if keeps and a.dtype.kind != "b" else y


def _cumulate(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    if not _sums_exactly(a):
        return None
    return g.add("CumSum", [x, g.constant(axis)], np.cumsum(a, axis, a.dtype))


def _find_extreme(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    if a.dtype.kind == "b" or np.isnan(a).any():
        return None
    kind, result = g.random.choice((("ArgMax", a.argmax(axis)), ("ArgMin", a.argmin(axis))))
    return g.add(kind, [x], result, axis=axis, keepdims=0)


def _gather(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    shape = g.random.choice(((), (5,), (19,), a.shape, a.shape))
    at = np.asarray(g.numbers.integers(-a.shape[axis], a.shape[axis], shape))
    if shape == a.shape:
        return g.add("GatherElements", [x, g.given(at)], np.take_along_axis(a, at, axis), axis=axis)
    return g.add("Gather", [x, g.given(at)], a.take(at, axis), axis=axis)


def _scatter(g: ExactGraph, x: str, a: Tensor, axis: int) -> str | None:
    if a.dtype.kind not in "iu":
        return None
    updates, result = g.operand(a.dtype, a.shape, broadcasts=False), a.copy()
    places: list[Any] = list(np.indices(a.shape))
    places[axis] = g.numbers.integers(0, a.shape[axis], a.shape)
    functions: dict[str, np.ufunc] = {"add": np.add, "max": np.maximum, "mul": np.multiply}
    reduction = g.random.choice(list(functions))
    functions[reduction].at(result, tuple(places), g.tensors[updates])
    operands = [x, g.given(places[axis]), updates]
    return g.add("ScatterElements", operands, result, axis=axis, reduction=reduction)


def _matmul(g: ExactGraph, x: str, a: Tensor) -> str | None:
    if a.ndim < 2:
        return None
    shape = [a.shape[-1], g.random.choice((1, 3, 8, 17, 40, 70))]
    if a.dtype in ("int32", "uint32", "int64"):
        right = g.cast(g.given(g.tensor(g.random.choice((a.dtype, np.int8)), shape)), a.dtype)
        return g.add("MatMul", [x, right], a @ g.tensors[right])
    if a.dtype not in _BYTES:
        return None
    weights, zero = g.tensor(g.random.choice(_BYTES), shape), g.tensor(a.dtype, [])
    zeros = g.tensor(weights.dtype, g.random.choice(([], shape[1:]))) * g.random.randint(0, 1)
    result = (a.astype(np.int32) - zero) @ (weights.astype(np.int32) - zeros)
    return g.add("MatMulInteger", [x, g.given(weights), g.given(zero), g.constant(zeros)], result)


def _windows(g: ExactGraph, a: Tensor, mode: Any) -> tuple[Tensor, dict[str, Any]]:
    """Return [batch, channel, *space, tap], and the attributes that say so."""
    taps = [g.random.randint(1, min(size, 3)) for size in a.shape[2:]]
    strides, pads = [g.random.randint(1, 2) for _ in taps], [g.random.randrange(n) for n in taps]
    padded = np.pad(a, [(pad, pad) for pad in (0, 0, *pads)], mode)
    views = sliding_window_view(padded, tuple(taps), tuple(range(2, a.ndim)))
    views = views[tuple(slice(None, None, stride) for stride in (1, 1, *strides))]
    attributes = {"kernel_shape": taps, "strides": strides, "pads": pads * 2}
    return views.reshape(*views.shape[: a.ndim], -1), attributes


def _pool(g: ExactGraph, x: str, a: Tensor) -> str | None:
    if a.ndim < 3 or (a.dtype.kind != "f" and a.dtype not in _BYTES) or np.isnan(a).any():
        return None
    windows, attributes = _windows(g, a, "edge")
    return g.add("MaxPool", [x], windows.max(-1), **attributes)


def _conv(g: ExactGraph, x: str, a: Tensor) -> str | None:
    if a.ndim < 3 or a.dtype not in _BYTES or a.size > _MAX_CONVOLVED_ELEMENTS:
        return None
    groups = g.random.choice((1, 1, a.shape[1]))
    filters, depth = g.random.choice((1, 2) if groups > 1 else (1, 5, 16, 20)), a.shape[1] // groups
    zero = g.tensor(a.dtype, [])
    windows, attributes = _windows(g, a.astype(np.int32) - zero, "constant")
    shape = [groups * filters, depth, *attributes["kernel_shape"]]
    weights = g.tensor(g.random.choice(_BYTES), shape)
    weights_zero = g.tensor(weights.dtype, []) * g.random.randint(0, 1)
    sums = np.einsum(
        "ngcsk,gfck->ngfs",
        windows.reshape(len(a), groups, depth, -1, windows.shape[-1]),
        (weights.astype(np.int32) - weights_zero).reshape(groups, filters, depth, -1),
    ).reshape(len(a), -1, *windows.shape[2:-1])
    operands = [x, g.given(weights), g.constant(zero), g.constant(weights_zero)]
    return g.add("ConvInteger", operands, sums, group=groups, **attributes)


def _on_bytes(g: ExactGraph, x: str, a: Tensor) -> str | None:
    if a.dtype.kind == "f":
        return None
    narrow = g.cast(x, g.random.choice(_BYTES))
    return g.random.choice((_matmul, _conv, _conv, _pool))(g, narrow, g.tensors[narrow])


def _along_axis(g: ExactGraph, x: str, a: Tensor) -> str | None:
    moves = (_transpose, _transpose, _slice, _pad, _concat, _gather, _scatter)
    step = g.random.choice((*moves, _reduce, _reduce, _cumulate, _find_extreme))
    return step(g, x, a, g.random.randrange(a.ndim)) if a.ndim else None


_STEPS: list[Callable[[ExactGraph, str, Tensor], str | None]] = [
    *[_along_axis] * 11,
    *[_cast, _binary] * 5,
    *[_unary, _clip, _where, _on_bytes] * 2,
    *[_reshape, _lookup, _matmul, _pool, _conv],
]


def make_exact_model(graphs: Sequence[ExactGraph]) -> onnx.ModelProto:
    """Put independent graphs side by side, so that they share one run of each tool."""
    main = helper.make_graph(
        [node for graph in graphs for node in graph.nodes],
        "main",
        [value for graph in graphs for value in graph.inputs],
        [onnx.ValueInfoProto(name=name) for graph in graphs for name in graph.outputs],
        [weight for graph in graphs for weight in graph.weights],
    )
    return helper.make_model(main, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

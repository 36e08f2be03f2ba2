"""A seeded generator of small ONNX graphs that are valid at every size of their dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from fuzz.growing import GrowingGraph
from harness.models import Tensor

# A string is a size that is known only at run time. Equal strings are equal sizes.
Size = int | str
Shape = tuple[Size, ...]

# From opset 19 on, ONNX Runtime 1.24's AveragePool miscounts padding that differs between axes.
OPSET = 18
BOUNDS = {"n": (1, 5), "m": (1, 21), "empty": (0, 3)}
_SIZES = (1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33)
_MAX_ELEMENTS = 12_000
_MAX_RANK = 5


def may_be_zero(size: Size) -> bool:
    return size == 0 or str(size).startswith("empty")


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape

    @property
    def is_empty(self) -> bool:
        """Whether it can be."""
        return any(map(may_be_zero, self.shape))


class Graph(GrowingGraph[Value, Value]):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._largest = {name: high for name, (_, high) in BOUNDS.items()}
        self._names = 0
        self.values = [self.new_input(self._first_shape())]
        for _ in range(self.random.randint(2, 9)):
            self._grow(attempts=20, branching=0.2)
        shared = [value for value in self.values[:-1] if self.random.random() < 0.12]
        used = {name for node in self.nodes for name in node.input}
        loose = [value for value in self.values if value.name not in used]
        self.outputs = list(dict.fromkeys([*shared, *loose]))

    def _first_shape(self) -> Shape:
        while True:
            rank = self.random.choice((0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5))
            shape: list[Size] = [self.size() for _ in range(rank)]
            for name in BOUNDS:
                if shape and self.random.random() < (0.08 if may_be_zero(name) else 0.25):
                    shape[self.random.randrange(rank)] = name
            if self.count(shape) <= _MAX_ELEMENTS // 3:
                return tuple(shape)

    def _step(self, x: Value) -> Value | None:
        y = self.random.choice(_STEPS)(self, x)
        fits = y and len(y.shape) <= _MAX_RANK and self.count(y.shape) <= _MAX_ELEMENTS
        return y if fits else None

    def name(self) -> str:
        self._names += 1
        return f"g{self.seed}_{self._names}"

    def size(self) -> int:
        return self.random.choice(_SIZES)

    def largest(self, size: Size) -> int:
        return self._largest[size] if isinstance(size, str) else size

    def count(self, shape: Sequence[Size]) -> int:
        return math.prod(max(self.largest(size), 1) for size in shape)

    def derive(self, sizes: Sequence[Size], formula: Callable[..., int]) -> Size:
        """Return the size that a rising formula gives."""
        result = formula(*(self.largest(size) for size in sizes))
        if all(isinstance(size, int) for size in sizes):
            return result
        name = "empty_" * any(map(may_be_zero, sizes)) + self.name()
        self._largest[name] = result
        return name

    def new_input(self, shape: Shape) -> Value:
        self.inputs.append(Value(self.name(), shape))
        return self.inputs[-1]

    def constant(self, values: Tensor) -> str:
        self.weights.append(onnx.numpy_helper.from_array(values, self.name()))
        return self.weights[-1].name

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def operand(self, shape: Sequence[Size], scale: float = 1) -> str | None:
        """Return an earlier value, a weight or an input of this shape, if there can be one."""
        earlier = [value for value in self.values if value.shape == tuple(shape)]
        sizes = [size for size in shape if isinstance(size, int)]
        if earlier and self.random.random() < 0.6:
            return self.random.choice(earlier).name
        if self.count(shape) > _MAX_ELEMENTS:
            return None
        if len(sizes) == len(shape) and self.random.random() < 0.7:
            return self.constant(np.asarray(scale * self.numbers.normal(size=sizes), np.float32))
        if all(isinstance(size, int) or size in BOUNDS for size in shape):
            return self.new_input(tuple(shape)).name
        return None

    def add(
        self, kind: str, inputs: Sequence[str | None], shape: Sequence[Size], **attributes: Any
    ) -> Value | None:
        if None in inputs:
            return None
        result = Value(self.name(), tuple(shape))
        self.nodes.append(
            helper.make_node(kind, list(map(str, inputs)), [result.name], **attributes)
        )
        return result

    def axis(self, x: Value) -> int:
        return self.random.randrange(len(x.shape))


def _replaced(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _unary(g: Graph, x: Value) -> Value | None:
    kinds = ("Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Erf", "LeakyRelu", "HardSwish", "Sin")
    return g.add(g.random.choice(kinds), [x.name], x.shape)


def _broadcastable(g: Graph, shape: Shape) -> Shape:
    if g.random.random() < 0.4:
        return shape
    kept = shape[g.random.randint(0, len(shape)) :]
    return tuple(1 if g.random.random() < 0.4 else size for size in kept)


def _binary(g: Graph, x: Value) -> Value | None:
    shape = tuple(g.size() if size == 1 and g.random.random() < 0.2 else size for size in x.shape)
    other = g.operand(_broadcastable(g, shape) if shape == x.shape else shape)
    operands = g.random.sample([x.name, other], 2)
    return g.add(g.random.choice(("Add", "Add", "Sub", "Mul", "Max", "Min")), operands, shape)


def _where(g: Graph, x: Value) -> Value | None:
    """The choice is continuous in x, so that rounding can't turn it into a large difference."""
    other = g.operand(_broadcastable(g, x.shape))
    condition = g.add("Less", [x.name, other], x.shape)
    return g.add("Where", [condition.name if condition else None, other, x.name], x.shape)


def _through_double(g: Graph, x: Value) -> Value | None:
    wide = g.add("Cast", [x.name], x.shape, to=TensorProto.DOUBLE)
    assert wide
    moved = g.random.choice((_transpose, _slice, _gather, _reshape))(g, wide)
    return moved and g.add("Cast", [moved.name], moved.shape, to=TensorProto.FLOAT)


def _transpose(g: Graph, x: Value) -> Value | None:
    order = g.random.sample(range(len(x.shape)), len(x.shape))
    return g.add("Transpose", [x.name], [x.shape[i] for i in order], perm=order) if order else None


def _factors(g: Graph, count: int) -> list[int]:
    sizes = []
    for _ in range(g.random.randint(0, 3)):
        sizes.append(g.random.choice([d for d in range(1, min(count, 64) + 1) if count % d == 0]))
        count //= sizes[-1]
    return g.random.sample([*sizes, count], len(sizes) + 1)


def _reshape(g: Graph, x: Value) -> Value | None:
    """Copies some leading axes, and factors the rest anew; -1 takes what isn't known."""
    if x.is_empty:
        return None
    kept = g.random.randint(0, len(x.shape))
    free = [size for size in x.shape[kept:] if isinstance(size, str)]
    sizes = _factors(g, math.prod(size for size in x.shape[kept:] if isinstance(size, int)))
    shape: list[Size] = list(sizes)
    if free or g.random.random() < 0.3:
        axis = g.random.randrange(len(sizes))
        shape[axis] = g.derive([sizes[axis], *free], lambda *factors: math.prod(factors))
        sizes[axis] = -1
    return g.add("Reshape", [x.name, g.integers([0] * kept + sizes)], [*x.shape[:kept], *shape])


def _slice(g: Graph, x: Value) -> Value | None:
    if not x.shape:
        return None
    axis, step = g.axis(x), g.random.choice((1, 1, 1, 2, 3, -1, -2))
    size, reach = x.shape[axis], g.random.randint(1, 9)
    if may_be_zero(size):
        return None
    if isinstance(size, str) or g.random.random() < 0.5:
        forward = g.random.choice(((0, reach), (-reach, 2**63 - 1), (0, 2**31)))
        start, end = forward if step > 0 else g.random.choice(((-1, -(2**63)), (reach, -1000)))
    else:
        start, end = sorted(g.random.choices(range(size + 1), k=2), reverse=step < 0)
    length = g.derive([size], lambda n: len(range(n)[start:end:step]))
    limits = [g.integers([value]) for value in (start, end, axis, step)]
    return g.add("Slice", [x.name, *limits], _replaced(x.shape, axis, length))


def _pad(g: Graph, x: Value) -> Value | None:
    if not x.shape or x.is_empty:
        return None
    mode = g.random.choice(("constant", "constant", "edge", "reflect"))
    before, after, shape = [], [], []
    for size in x.shape:
        slack = size - 1 if isinstance(size, int) else 0
        most = 0 if g.random.random() < 0.5 else min(slack, 3) if mode == "reflect" else 3
        before.append(g.random.randint(-min(slack, most) if mode == "constant" else 0, most))
        after.append(g.random.randint(0, most))
        shape.append(g.derive([size, before[-1] + after[-1]], int.__add__) if most else size)
    fill = g.constant(np.array(g.random.choice((0, 0.5)), np.float32))
    return g.add("Pad", [x.name, g.integers(before + after), fill], shape, mode=mode)


def _repeat(g: Graph, x: Value) -> Value | None:
    times = [g.random.choice((1, 1, 2, 3)) for _ in x.shape]
    if times and g.random.random() < 0.5:
        pairs = zip(x.shape, times, strict=True)
        shape = [g.derive(pair, int.__mul__) if pair[1] > 1 else pair[0] for pair in pairs]
        return g.add("Tile", [x.name, g.integers(times)], shape)
    sizes = [g.size() if size == 1 else 1 for size in x.shape]
    shape = [new if old == 1 else old for old, new in zip(x.shape, sizes, strict=True)]
    return None if x.is_empty else g.add("Expand", [x.name, g.integers([2, *sizes])], [2, *shape])


def _concat(g: Graph, x: Value) -> Value | None:
    if not x.shape:
        return None
    axis = g.axis(x)
    sizes = [g.random.choice((x.shape[axis], g.size(), 0)) for _ in range(g.random.randint(1, 2))]
    parts = [x.name, *(g.operand(_replaced(x.shape, axis, size)) for size in sizes)]
    total = g.derive([x.shape[axis], *sizes], lambda *terms: sum(terms))
    shuffled = g.random.sample(parts, len(parts))
    return g.add("Concat", shuffled, _replaced(x.shape, axis, total), axis=axis)


def _gather(g: Graph, x: Value) -> Value | None:
    if not x.shape or x.is_empty:
        return None
    axis = g.axis(x)
    size = x.shape[axis]
    known = size if isinstance(size, int) else 1
    shape = [g.size() for _ in range(g.random.randint(0, 2))]
    indices = g.constant(np.asarray(g.numbers.integers(-known, known, shape)))
    gathered = [*x.shape[:axis], *shape, *x.shape[axis + 1 :]]
    return g.add("Gather", [x.name, indices], gathered, axis=axis)


def _reduce(g: Graph, x: Value) -> Value | None:
    if not x.shape:
        return None
    axes = g.random.sample(range(len(x.shape)), g.random.randint(1, min(len(x.shape), 3)))
    keep = g.random.randint(0, 1)
    shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keep or i not in axes]
    kind = "Sum" if x.is_empty else g.random.choice(("Sum", "Mean", "Max", "Min", "L2"))
    return g.add(f"Reduce{kind}", [x.name, g.integers(axes)], shape, keepdims=keep)


def _along_axis(g: Graph, x: Value) -> Value | None:
    if not x.shape or x.is_empty:
        return None
    if g.random.random() < 0.6:
        return g.add(g.random.choice(("Softmax", "LogSoftmax")), [x.name], x.shape, axis=g.axis(x))
    flags = {"exclusive": g.random.randint(0, 1), "reverse": g.random.randint(0, 1)}
    return g.add("CumSum", [x.name, g.constant(np.array(g.axis(x)))], x.shape, **flags)


def _matmul(g: Graph, x: Value) -> Value | None:
    if len(x.shape) < 2 or any(map(may_be_zero, x.shape[:-1])):
        return None
    batch = _broadcastable(g, x.shape[:-2])
    size = g.random.choice((g.size(), g.size(), 70, "m"))
    scale = max(g.largest(x.shape[-1]), 1) ** -0.5
    if g.random.random() < 0.7 or x.is_empty:
        right = g.operand((*batch, x.shape[-1], size), scale)
        return g.add("MatMul", [x.name, right], (*x.shape[:-1], size))
    left = g.operand((*batch, size, x.shape[-2]), scale)
    return g.add("MatMul", [left, x.name], (*x.shape[:-2], size, x.shape[-1]))


def _window(g: Graph, x: Value, is_pool: bool) -> tuple[dict[str, Any], list[Size]] | None:
    """Return a window's attributes and its output's spatial sizes, if it always fits."""
    if len(x.shape) < 3 or x.is_empty:
        return None
    rows, space = [], []
    for size in x.shape[2:]:
        taps, stride = g.random.choice((1, 1, 2, 3, 3, 5, 9)), g.random.choice((1, 1, 1, 2, 3))
        dilation = 1 if is_pool else g.random.choice((1, 1, 1, 2))
        span = (taps - 1) * dilation + 1
        before, after = (g.random.choice((0, span // 2, span - 1)) for _ in range(2))
        if (size if isinstance(size, int) else 1) + before + after < span:
            return None
        rows.append((taps, stride, dilation, before, after))
        space.append(
            g.derive([size, before + after - span, stride], lambda n, d, s: (n + d) // s + 1)
        )
    taps_, strides, dilations, befores, afters = zip(*rows, strict=True)
    pads = befores + afters
    return {"kernel_shape": taps_, "strides": strides, "dilations": dilations, "pads": pads}, space


def _conv(g: Graph, x: Value) -> Value | None:
    window = _window(g, x, is_pool=False)
    if not window or not isinstance(channels := x.shape[1], int):
        return None
    attributes, space = window
    divisors = [d for d in range(1, channels + 1) if channels % d == 0]
    groups = g.random.choice((1, channels, g.random.choice(divisors)))
    filters = groups * (
        g.size() if groups < channels or groups == 1 else g.random.choice((1, 1, 2))
    )
    shape = (filters, channels // groups, *attributes["kernel_shape"])
    operands = [x.name, g.operand(shape, math.prod(shape[1:]) ** -0.5)]
    operands += [g.operand((filters,))] * g.random.randint(0, 1)
    return g.add("Conv", operands, (x.shape[0], filters, *space), group=groups, **attributes)


def _conv_transpose(g: Graph, x: Value) -> Value | None:
    if len(x.shape) < 3 or x.is_empty or not isinstance(channels := x.shape[1], int):
        return None
    rows, space = [], []
    for size in x.shape[2:]:
        taps, stride = g.random.choice((1, 2, 3, 4, 5)), g.random.choice((1, 2, 2, 3))
        before = g.random.randrange(taps)
        after, extra = g.random.randrange(taps - before), g.random.randrange(stride)
        rows.append((taps, stride, before, after, extra))
        rest = taps - before - after + extra
        space.append(g.derive([size, stride, rest], lambda n, s, r: (n - 1) * s + r))
    kernel, strides, befores, afters, extras = zip(*rows, strict=True)
    filters = g.size()
    operands = [x.name, g.operand((channels, filters, *kernel), 0.2), g.operand((filters,))]
    window = {"strides": strides, "pads": befores + afters, "output_padding": extras}
    return g.add("ConvTranspose", operands, (x.shape[0], filters, *space), **window)


def _is_given(g: Graph, name: str) -> bool:
    return name in {x.name for x in g.inputs} | {weight.name for weight in g.weights}


def _through_bytes(g: Graph, x: Value) -> Value:
    dtype = g.random.choice((np.int8, np.uint8))
    limits = np.iinfo(dtype)
    zero_point = g.random.choice((0, g.random.randint(limits.min, limits.max)))
    parameters = [g.constant(np.array(0.01, np.float32)), g.constant(np.array(zero_point, dtype))]
    for kind in ("QuantizeLinear", "DequantizeLinear"):
        y = g.add(kind, [x.name, *parameters], x.shape)
        assert y
        x = y
    return x


def _quantized(g: Graph, x: Value) -> Value | None:
    """Quantizes only inputs and weights, where rounding can't make the steps differ."""
    if not all(isinstance(size, int) or size in BOUNDS for size in x.shape):
        return None
    x = _through_bytes(g, x if _is_given(g, x.name) else g.new_input(x.shape))
    moved = g.random.choice((_transpose, _slice, _reshape))(g, x) if g.random.random() < 0.3 else x
    y = moved and g.random.choice((_conv, _conv, _matmul, _matmul, _conv_transpose))(g, moved)
    if y:
        product = g.nodes.pop()
        product.input[:] = [
            _through_bytes(g, Value(name, ())).name if _is_given(g, name) else name
            for name in product.input
        ]
        g.nodes.append(product)
    return y


def _through_integers(g: Graph, x: Value) -> Value | None:
    """Moves narrow elements, which are made from an input so that they are the same for all."""
    if not _is_given(g, x.name):
        return None
    kind = g.random.choice((TensorProto.INT8, TensorProto.INT16, TensorProto.BOOL))
    narrow = g.add("Cast", [x.name], x.shape, to=kind)
    assert narrow
    moved = g.random.choice((_transpose, _slice, _gather, _reshape))(g, narrow)
    return moved and g.add("Cast", [moved.name], moved.shape, to=TensorProto.FLOAT)


def _wide_conv(g: Graph, x: Value) -> Value | None:
    """Starts afresh from an image that is large enough for Winograd's algorithm."""
    if len(g.values) > 1:
        return None
    channels, filters = g.random.choices((16, 19, 24), k=2)
    height, width = g.random.choice((15, 16, 17, "m")), g.random.randint(14, 20)
    image = g.new_input((1, channels, height, width))
    weights = g.numbers.normal(0, 0.1, (filters, channels, 3, 3)).astype(np.float32)
    left, right = g.random.choices(range(3), k=2)
    shape = (1, filters, height, width + left + right - 2)
    return g.add("Conv", [image.name, g.constant(weights)], shape, pads=(1, left, 1, right))


def _pool(g: Graph, x: Value) -> Value | None:
    window = _window(g, x, is_pool=True)
    if not window:
        return None
    attributes, space = window
    del attributes["dilations"]
    kind = g.random.choice(("MaxPool", "AveragePool"))
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.random.randint(0, 1)
    return g.add(kind, [x.name], (*x.shape[:2], *space), **attributes)


_STEPS: list[Callable[[Graph, Value], Value | None]] = [
    *[_unary, _binary, _transpose, _reshape, _matmul] * 2,
    *[_conv] * 4,
    *[_pool] * 2,
    *[_quantized] * 3,
    *[_conv_transpose, _through_integers],
    _wide_conv,
    *[_where, _through_double, _slice, _pad, _repeat, _concat, _gather, _reduce, _along_axis],
]


def make_model(graphs: Sequence[Graph]) -> onnx.ModelProto:
    """Put independent graphs side by side, so that they share one run of each tool."""
    inputs = [v for graph in graphs for v in graph.inputs]
    outputs = [v for graph in graphs for v in graph.outputs]
    main = helper.make_graph(
        [node for graph in graphs for node in graph.nodes],
        "main",
        [helper.make_tensor_value_info(v.name, TensorProto.FLOAT, v.shape) for v in inputs],
        [helper.make_tensor_value_info(v.name, TensorProto.FLOAT, None) for v in outputs],
        [weight for graph in graphs for weight in graph.weights],
    )
    return helper.make_model(main, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])

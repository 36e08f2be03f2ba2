"""Uses of each TFLite operator, in float32 or quantized. Each function adds a family to a net."""

from typing import Any

import numpy as np

from harness.tflite import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Net,
    Operand,
    Quantization,
    options,
)


class Cases(Net):
    """A net whose tensors are of one type, with scales and zero points drawn at random."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype, self.is_float = dtype, dtype == "float32"

    def quantization(self, scale: float, zero_point: int | None = None) -> Quantization | None:
        """Exactly these, as for int8, or without a zero point something near the scale."""
        if zero_point is None:
            scale *= self.random.uniform(0.7, 1.4)
            zero_point = int(self.random.integers(-30, 30))
        offset = 128 if self.dtype == "uint8" else 0
        return None if self.is_float else (np.float32(scale), zero_point + offset)

    def x(self, *shape: int, scale: float = 0.05) -> Operand:
        return self.input(self.values(shape, self.dtype), self.quantization(scale))

    def positive(self, *shape: int) -> Operand:
        data = self.values(shape, self.dtype)
        least = 0.1 if self.is_float else np.iinfo(self.dtype).min + 1
        return self.input(np.maximum(data, least), self.quantization(0.05, -128))

    def every_value(self, scale: float = 0.05) -> Operand:
        data = np.linspace(-7, 7, 256) if self.is_float else np.arange(256)
        return self.input(data.astype(self.dtype).reshape(1, 256), self.quantization(scale))

    def rescaled(self, name: str, *inputs: Any, scale: float = 0.05, **more: Any) -> Operand:
        return self.add(name, *inputs, quantization=self.quantization(scale), **more)

    def parameters(
        self, x: Operand, shape: tuple[int, ...], axis: int = 0, per_channel: bool = True
    ) -> tuple[Operand, Operand]:
        """Weights that keep a layer's outputs about as large as its inputs, and a bias."""
        count = shape[axis]
        spread = np.sqrt(np.prod(shape) / count)
        weights = self.values(shape, self.dtype)
        if not x.quantization:
            weights = (weights / spread).astype(self.dtype)
            return self.constant(weights), self.constant(self.values([count], self.dtype))
        is_signed = self.dtype == "int8"
        scales = self.random.uniform(0.5, 1, count if per_channel and is_signed else 1)
        scales = (scales / spread / 100).astype("float32")
        bias = self.random.integers(-3000, 3000, count, "int32")
        return (
            self.constant(
                np.maximum(weights, -127 * is_signed), (scales, 0 if is_signed else 120), axis
            ),
            self.constant(bias, (scales * x.quantization[0], 0)),
        )

    def conv(
        self,
        x: Operand,
        weights: tuple[int, ...],
        strides: tuple[int, int] = (1, 1),
        dilations: tuple[int, int] = (1, 1),
        padding: int = SAME,
        activation: int = 0,
        depthwise: bool = False,
    ) -> Operand:
        table = options(
            "DepthwiseConv2D" if depthwise else "Conv2D",
            padding=padding,
            fusedActivationFunction=activation,
        )
        table.strideH, table.strideW = strides
        table.dilationHFactor, table.dilationWFactor = dilations
        name = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        return self.rescaled(name, x, *self.parameters(x, weights, 3 * depthwise), options=table)

    def dense(
        self, x: Operand, weights: tuple[int, int], per_channel: bool = False, **fields: Any
    ) -> Operand:
        parameters = self.parameters(x, weights, per_channel=per_channel)
        table = options("FullyConnected", **fields)
        return self.rescaled("FULLY_CONNECTED", x, *parameters, options=table)

    def pool(
        self, name: str, x: Operand, size: tuple[int, int], stride: int, padding: int, **fields: Any
    ) -> Operand:
        table = options("Pool2D", padding=padding, strideH=stride, strideW=stride, **fields)
        table.filterHeight, table.filterWidth = size
        return self.add(name, x, options=table)

    def softmax(self, x: Operand, beta: float = 1) -> Operand:
        table = options("Softmax", beta=beta)
        return self.add("SOFTMAX", x, options=table, quantization=self.quantization(1 / 256, -128))


def convolutions(n: Cases) -> None:
    n.conv(n.x(1, 7, 6, 3), (10, 3, 3, 3), activation=RELU)
    n.conv(n.x(2, 8, 7, 5), (3, 3, 2, 5), strides=(2, 3), activation=RELU6)
    n.conv(n.x(1, 9, 9, 2), (4, 3, 2, 2), dilations=(2, 3), padding=VALID)
    n.conv(n.x(1, 5, 4, 9), (7, 1, 1, 9), activation=RELU_N1_TO_1)
    n.conv(n.x(2, 5, 6, 4), (6, 1, 1, 4), strides=(2, 2))
    n.conv(n.x(1, 1, 13, 4), (5, 1, 4, 4), strides=(1, 2))
    n.conv(n.x(1, 9, 5, 1), (8, 4, 3, 1), strides=(2, 2))
    n.conv(n.x(1, 6, 7, 5), (1, 3, 3, 5), activation=RELU, depthwise=True)
    n.conv(n.x(1, 8, 8, 8), (1, 3, 3, 8), strides=(2, 2), depthwise=True)
    n.conv(n.x(1, 7, 6, 6), (1, 5, 2, 6), activation=RELU6, depthwise=True)
    n.conv(n.x(2, 5, 6, 3), (1, 2, 3, 12), dilations=(2, 1), depthwise=True)
    n.conv(n.x(1, 9, 8, 1), (1, 4, 3, 8), strides=(2, 2), depthwise=True)


def random_windows(n: Cases, count: int) -> None:
    def pair(most: int) -> tuple[int, int]:
        first, second = n.random.integers(1, most + 1, 2)
        return int(first), int(second)

    for index in range(count):
        taps, strides, padding = pair(5), pair(3), (SAME, VALID)[index % 2]
        taps = (3, 3) if index % 5 == 0 else taps
        dilations = pair(2) if index % 7 == 0 else (1, 1)
        least = [1 + (t - 1) * d * (padding == VALID) for t, d in zip(taps, dilations, strict=True)]
        size = [span - 1 + extra for span, extra in zip(least, pair(7), strict=True)]
        channels, filters = pair(20)
        x = n.x(1 + (index % 11 == 0), *size, channels)
        n.conv(x, (filters, *taps, channels), strides, dilations, padding)
        multiplier = 1 + filters % 4 * (index % 3 == 0)
        n.conv(x, (1, *taps, channels * multiplier), strides, dilations, padding, depthwise=True)
        n.pool(("AVERAGE_POOL_2D", "MAX_POOL_2D")[filters % 2], x, taps, strides[0], padding)


def rare_convolutions(n: Cases) -> None:
    n.conv(n.x(1, 5, 5, 6), (4, 3, 3, 3))
    for padding, stride, size in (SAME, 2, (8, 6)), (VALID, 2, (9, 8)), (SAME, 3, (11, 7)):
        x = n.x(1, 4, 3, 5)
        weights, bias = n.parameters(x, (6, 3, 3, 5))
        table = options("TransposeConv", padding=padding, strideH=stride, strideW=stride)
        n.rescaled("TRANSPOSE_CONV", [1, *size, 6], weights, x, bias, like=x, options=table)


def dense_layers(n: Cases) -> None:
    n.dense(n.x(1, 37), (21, 37), fusedActivationFunction=RELU)
    n.dense(n.x(2, 3, 4, 2), (9, 24), per_channel=True)
    n.dense(n.x(2, 3, 10), (5, 10), keepNumDims=True, fusedActivationFunction=RELU6)
    x = n.x(3, 16)
    weights, _ = n.parameters(x, (4, 16), per_channel=False)
    n.rescaled("FULLY_CONNECTED", x, weights, None, options=options("FullyConnected"))


def batched_products(n: Cases) -> None:
    for left, right, flip in ((2, 3, 5), (2, 5, 4), False), ((2, 5, 3), (4, 5), True):
        table = options("BatchMatMul", adjX=flip, adjY=flip)
        n.rescaled("BATCH_MATMUL", n.x(*left), n.x(*right), scale=0.5, options=table)


def pools(n: Cases) -> None:
    for name in "AVERAGE_POOL_2D", "MAX_POOL_2D":
        n.pool(name, n.x(1, 7, 8, 5), (3, 2), 2, SAME)
        n.pool(name, n.x(2, 6, 6, 3), (2, 2), 2, VALID, fusedActivationFunction=RELU6)
        n.pool(name, n.x(1, 5, 4, 19), (5, 4), 1, VALID)
        n.pool(name, n.x(1, 4, 5, 2), (3, 3), 1, SAME, fusedActivationFunction=RELU)


def arithmetic(n: Cases) -> None:
    for name in "Add", "Sub", "Mul":
        for other, activation in ((2, 9, 11, 5), 0), ((2, 9, 11, 5), RELU6), ((1, 1, 5), RELU):
            x, y = n.x(2, 9, 11, 5), n.x(*other, scale=0.02)
            table = options(name, fusedActivationFunction=activation)
            n.rescaled(name.upper(), x, y, scale=0.07, options=table)
        constant = n.constant(n.values([7], n.dtype), n.quantization(0.03))
        n.rescaled(name.upper(), constant, n.x(30, 7), scale=0.1, options=options(name))
    for name in "MAXIMUM", "MINIMUM":
        x = n.x(4, 5)
        n.add(name, x, n.input(n.values([5], n.dtype), x.quantization))


def activations(n: Cases) -> None:
    for scale in 0.004, 0.05, 0.3:
        for name in "RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH":
            n.rescaled(name, n.every_value(scale), scale=scale * 0.6)
        table = options("LeakyRelu", alpha=0.2)
        n.rescaled("LEAKY_RELU", n.every_value(scale), scale=scale * 0.6, options=table)
        n.add("LOGISTIC", n.every_value(scale), quantization=n.quantization(1 / 256, -128))
        n.add("TANH", n.every_value(scale), quantization=n.quantization(1 / 128, 0))
    slopes = n.constant(n.values([1, 6], n.dtype), n.quantization(0.005))
    n.rescaled("PRELU", n.x(2, 40, 6), slopes)


def rare_activations(n: Cases) -> None:
    for name in "ABS", "ELU", "EXP", "RELU_0_TO_1":
        n.rescaled(name, n.every_value())
    for approximate in False, True:
        n.rescaled("GELU", n.every_value(), options=options("Gelu", approximate=approximate))


def softmaxes(n: Cases) -> None:
    for scale in 0.003, 0.04, 0.1, 0.9:
        n.softmax(n.x(40, 7, scale=scale))
    n.softmax(n.x(2, 3, 300))
    n.softmax(n.x(5, 1))
    n.softmax(n.x(9, 12), beta=0.5)


def reductions(n: Cases) -> None:
    for axes, keeps in ([1, 2], True), ([-1], False), ([0, 2, 2], False):
        table = options("Reducer", keepDims=keeps)
        n.rescaled("MEAN", n.x(3, 7, 5, 9), axes, scale=0.01, options=table)
        n.rescaled("SUM", n.x(3, 7, 5, 9), axes, scale=0.3, options=table)
        for name in "MEAN", "REDUCE_MAX", "REDUCE_MIN":
            n.add(name, n.x(3, 4, 2, 6), axes, options=table)
    n.add("ARG_MAX", n.x(6, 90), [1], dtype="int32", options=options("ArgMax", outputType=2))
    n.add("ARG_MIN", n.x(6, 9), [0], dtype="int64", options=options("ArgMin", outputType=4))


def reshapes(n: Cases) -> None:
    n.add("RESHAPE", n.x(2, 3, 4), [-1, 6])
    n.add("RESHAPE", n.x(2, 3, 4), options=options("Reshape", newShape=[4, 6]))
    n.add("RESHAPE", n.x(1, 1), options=options("Reshape", newShape=[0]))
    n.add("SQUEEZE", n.x(1, 3, 1, 2), options=options("Squeeze", squeezeDims=[-2]))
    n.add("SQUEEZE", n.x(1, 3, 1, 2), options=options("Squeeze"))
    n.add("EXPAND_DIMS", n.x(3, 2), -1)
    n.add("TRANSPOSE", n.x(2, 3, 4), [2, 0, 1])
    n.add("TILE", n.x(2, 3), [2, 3])
    n.add("BROADCAST_TO", n.x(2, 1), [3, 2, 4])
    n.add("REVERSE_V2", n.x(2, 3, 4), [1])
    n.add("GATHER", n.x(3, 5, 2), [[4, 0], [1, 1]], options=options("Gather", axis=1))
    n.add("DEPTH_TO_SPACE", n.x(1, 2, 3, 8), options=options("DepthToSpace", blockSize=2))
    n.add("SPACE_TO_DEPTH", n.x(1, 4, 6, 3), options=options("SpaceToDepth", blockSize=2))
    n.add("SPACE_TO_BATCH_ND", n.x(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]])
    n.add("BATCH_TO_SPACE_ND", n.x(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]])
    n.add(
        "BATCH_TO_SPACE_ND", n.add("SPACE_TO_BATCH_ND", n.x(1, 7, 2), [4], [[3, 2]]), [4], [[0, 1]]
    )
    n.add("PAD", n.x(1, 3, 4, 2), [[0, 0], [1, 2], [0, 1], [1, 0]])
    x = n.x(3, 4)
    fill = n.constant(np.array(7, n.dtype), x.quantization)
    n.add("PADV2", x, [[1, 0], [2, 2]], fill)
    n.add("FILL", [2, 3], fill, like=x)
    for mode in 0, 1:
        n.add("MIRROR_PAD", n.x(3, 4), [[1, 2], [3, 0]], options=options("MirrorPad", mode=mode))


def cuts_and_joins(n: Cases) -> None:
    x = n.x(4, 6, 5)
    y = n.input(n.values([4, 6, 5], n.dtype), x.quantization)
    n.add("CONCATENATION", x, y, x, options=options("Concatenation", axis=-2))
    n.add("PACK", x, y, options=options("Pack", valuesCount=2, axis=-1))
    n.add("UNPACK", x, outputs=4, options=options("Unpack", num=4, axis=0))
    n.add("SPLIT", 1, x, like=x, outputs=3, options=options("Split", numSplits=3))
    n.add("SPLIT_V", x, [1, -1], -1, outputs=2, options=options("SplitV", numSplits=2))
    n.add("SLICE", x, [1, 0, 2], [2, -1, 3])
    for begin, end, strides, masks in (
        ([1, -1, 0], [3, 1, 9], [1, -2, 2], {}),
        ([1, 2, 3], [2, 3, 4], [-1, 1, -1], {"beginMask": 1, "endMask": 6}),
        ([0, -1], [0, 0], [1, 1], {"beginMask": 1, "endMask": 1, "shrinkAxisMask": 2}),
        ([1, 0, 0, 2], [3, 0, 0, 3], [1] * 4, {"ellipsisMask": 2, "newAxisMask": 4}),
        ([0, 2], [0, 3], [1, 1], {"ellipsisMask": 1, "shrinkAxisMask": 2}),
        ([0, -2, 9], [1, 2, -2], [1, 1, -1], {"offset": True}),
        ([0, -2], [2, -20], [1, -1], {}),
        ([0, -9], [2, -20], [1, -1], {}),
    ):
        n.add("STRIDED_SLICE", x, begin, end, strides, options=options("StridedSlice", **masks))
    # Keras flattens so, when the batch is free.
    shape = n.add("SHAPE", x, dtype="int32", options=options("Shape", outType=2))
    batch = n.add(
        "STRIDED_SLICE", shape, [0], [1], [1], options=options("StridedSlice", shrinkAxisMask=1)
    )
    n.add("RESHAPE", x, n.add("PACK", batch, 30, options=options("Pack", valuesCount=2)))


def norms(n: Cases) -> None:
    n.rescaled("SQUARED_DIFFERENCE", n.x(50, 9), n.x(9), scale=0.5)
    for scale in 0.02, 0.003:
        n.rescaled("RSQRT", n.positive(2000), scale=scale)
    for length in 1, 9, 700:
        unit = n.quantization(1 / 128, 0)
        n.add("L2_NORMALIZATION", n.x(30, length), options=options("L2Norm"), quantization=unit)


def resizes(n: Cases) -> None:
    for corners, centers in (False, False), (True, False), (False, True):
        table = options("ResizeBilinear", alignCorners=corners, halfPixelCenters=centers)
        n.add("RESIZE_BILINEAR", n.x(2, 3, 11, 2), [10, 7 if centers else 11], options=table)
        table = options("ResizeNearestNeighbor", alignCorners=corners, halfPixelCenters=centers)
        n.add("RESIZE_NEAREST_NEIGHBOR", n.x(1, 3, 14, 2), [21, 6], options=table)


def roughly_rounded(n: Cases) -> None:
    """In int8, kiln doesn't follow TFLite's fixed-point arithmetic for these."""
    n.rescaled("DIV", n.x(5, 9), n.positive(9), options=options("Div"))
    n.add("LOG_SOFTMAX", n.x(5, 9, scale=0.02), quantization=n.quantization(1 / 16, 127))
    n.rescaled("REDUCE_PROD", n.x(9, 2, scale=0.02), [1], options=options("Reducer"))


def float_only(n: Cases) -> None:
    for name in "CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIN", "SQUARE":
        n.add(name, n.x(40))
    for name in "LOG", "SQRT":
        n.add(name, n.positive(40))
    n.pool("L2_POOL_2D", n.x(1, 5, 4, 3), (3, 2), 2, SAME)
    n.add("POW", n.positive(4, 3), n.x(3))
    n.add("ADD_N", n.x(5), n.x(5), n.x(5))
    n.add("CAST", n.x(40), dtype="int32")
    halves = n.add("DEQUANTIZE", n.constant(n.values([6], "float16")), dtype="float32")
    n.add("ADD", n.x(6), halves, options=options("Add"))

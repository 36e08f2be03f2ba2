"""Which inputs of an ONNX node test to pass with --bind, and which tests are out of scope."""

from collections.abc import Iterator

import onnx
import onnx.inliner

# Positions of the inputs whose values decide an output's shape; every Reduce* has its axes at 1.
# NonZero, Unique, Compress and NonMaxSuppression are absent: input shapes bound their sizes.
DECIDING = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "DFT": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unpack": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}
# Operators that read the values of only this many leading inputs.
READS = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
RANDOM = ("Bernoulli", "Multinomial", "Random")


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for subgraph in _subgraphs(node):
            yield from _nodes(subgraph)


def _deciding(node: onnx.NodeProto) -> list[str]:
    if node.op_type == "Loop":  # the trip count bounds the scan outputs, if there are any
        return node.input[:1] if len(node.output) > len(node.input) - 2 else []
    positions = [1] if node.op_type.startswith("Reduce") else DECIDING.get(node.op_type, [])
    return [name for position, name in enumerate(node.input) if position in positions]


def _flows(node: onnx.NodeProto) -> Iterator[tuple[list[str], list[str]]]:
    """Yield (sources, targets): each target's values may depend on each source's."""
    yield node.input[: READS.get(node.op_type)], node.output
    for body in _subgraphs(node):
        results = [value.name for value in body.output]
        parameters = [value.name for value in body.input]
        yield results, node.output
        # Aligned from the end, as Scan-8 has one more input in front.
        for outer, inner in zip(reversed(node.input), reversed(parameters), strict=False):
            yield [outer], [inner]
        scanned = sum(a.i for a in node.attribute if a.name == "num_scan_inputs")
        carried = parameters[1:] if node.op_type == "Loop" else parameters[: -scanned or None]
        for result, parameter in zip(results, carried, strict=False):
            yield [result], [parameter]


def shape_deciding_inputs(model: onnx.ModelProto) -> set[str]:
    """Return the graph inputs whose values reach an operator input that decides a shape."""
    graph = onnx.inliner.inline_local_functions(model).graph if model.functions else model.graph
    flows = [flow for node in _nodes(graph) for flow in _flows(node)]
    needed: set[str] = set()
    found = {name for node in _nodes(graph) for name in _deciding(node)}
    while found := found - needed - {""}:
        needed |= found
        found = {name for sources, targets in flows if found & set(targets) for name in sources}
    return needed & ({v.name for v in graph.input} - {t.name for t in graph.initializer})


def classify(model: onnx.ModelProto) -> str:
    """Return 'in scope', or the reason why the case is not."""
    boundary = [value.type for value in (*model.graph.input, *model.graph.output)]
    nodes = list(_nodes(model.graph))
    if not all(kind.HasField("tensor_type") for kind in boundary):
        return "sequence or optional at the boundary"
    if any(kind.tensor_type.elem_type == onnx.TensorProto.STRING for kind in boundary):
        return "strings"
    if any(node.domain.endswith(".training") for node in nodes):
        return "training operator"
    if any(node.op_type == "ImageDecoder" for node in nodes):
        return "image decoding"
    if any(node.op_type.startswith(RANDOM) for node in nodes):
        return "random"
    # Dropout in training mode is random unless its ratio is 0, which only the case's name tells.
    if "training_dropout" in model.graph.name and "zero_ratio" not in model.graph.name:
        return "random"
    return "in scope"

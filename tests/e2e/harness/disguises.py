"""Edits that change a model's file and leave what it computes alone."""

import random
from collections.abc import Callable

import onnx
from onnx import helper, numpy_helper

Disguise = Callable[[onnx.ModelProto], None]


def reorder(model: onnx.ModelProto) -> None:
    """Put the nodes in another valid order, and reverse the weights and attributes."""
    graph = model.graph
    known = {value.name for value in graph.input} | {weight.name for weight in graph.initializer}
    waiting, ordered = list(graph.node), []
    while waiting:
        node = next(node for node in reversed(waiting) if known.issuperset(node.input))
        node.attribute.reverse()
        waiting.remove(node)
        ordered.append(node)
        known.update(node.output)
    del graph.node[:]
    graph.node.extend(ordered)
    graph.initializer.reverse()


def rename(model: onnx.ModelProto) -> None:
    """Rename all but the inputs and outputs, so that the new names sort in another order."""
    graph = model.graph
    internal = {weight.name for weight in graph.initializer}
    internal |= {name for node in graph.node for name in node.output}
    internal -= {value.name for value in (*graph.input, *graph.output)}
    shuffled = random.Random(0).sample(sorted(internal), len(internal))
    names = {name: f"renamed{index}" for index, name in enumerate(shuffled)}
    for weight in graph.initializer:
        weight.name = names.get(weight.name, weight.name)
    for index, node in enumerate(graph.node):
        node.name = f"step{len(graph.node) - index}"
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]


def annotate(model: onnx.ModelProto) -> None:
    model.producer_name, model.producer_version, model.model_version = "another", "2.0", 7
    model.graph.name = "another_graph"
    helper.set_model_props(model, {"trained": "last night"})
    model.doc_string = model.graph.doc_string = model.graph.node[0].doc_string = "A remark."


def record_shapes(model: onnx.ModelProto) -> None:
    model.CopyFrom(onnx.shape_inference.infer_shapes(model))


def unpack_weights(model: onnx.ModelProto) -> None:
    """Move each weight's values from raw_data to the field for its type."""
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight).ravel()
        weight.CopyFrom(helper.make_tensor(weight.name, weight.data_type, weight.dims, values))


def move_weights_to_nodes(model: onnx.ModelProto) -> None:
    for weight in model.graph.initializer:
        model.graph.node.insert(0, helper.make_node("Constant", [], [weight.name], value=weight))
    del model.graph.initializer[:]


def spell_out_defaults(model: onnx.ModelProto) -> None:
    for node in model.graph.node:
        given = {attribute.name for attribute in node.attribute}
        schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
        for name, attribute in sorted(schema.attributes.items()):
            if name not in given and attribute.default_value.name:
                node.attribute.append(attribute.default_value)


def add_dead_node(model: onnx.ModelProto) -> None:
    model.graph.node.append(helper.make_node("Sigmoid", [model.graph.input[0].name], ["unused"]))


DISGUISES: tuple[Disguise, ...] = (
    reorder,
    rename,
    annotate,
    unpack_weights,
    move_weights_to_nodes,
    spell_out_defaults,
    add_dead_node,
    record_shapes,
)


def disguised(model: onnx.ModelProto, *disguises: Disguise) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for disguise in disguises:
        before = copy.SerializeToString()
        disguise(copy)
        assert copy.SerializeToString() != before, f"{disguise.__name__} changed nothing"
    return copy

"""Small TFLite files: the cases of the operators' tests, each cut out as a model of its own."""

import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import tflite_cases as cases
from harness.tflite import Net

_FAMILIES = (
    cases.convolutions,
    cases.rare_convolutions,
    cases.dense_layers,
    cases.batched_products,
    cases.pools,
    cases.arithmetic,
    cases.activations,
    cases.rare_activations,
    cases.softmaxes,
    cases.reductions,
    cases.reshapes,
    cases.cuts_and_joins,
    cases.norms,
    cases.resizes,
    cases.roughly_rounded,
)


def _cut_out(net: Net, operator: Any) -> bytes:
    part, operator = Net(), copy.copy(operator)
    numbers = {-1: -1}
    for index in dict.fromkeys(i for i in (*operator.inputs, *operator.outputs) if i >= 0):
        numbers[index] = len(part.graph.tensors)
        part.graph.tensors.append(tensor := copy.copy(net.graph.tensors[index]))
        if tensor.buffer:
            part.model.buffers.append(net.model.buffers[tensor.buffer])
            tensor.buffer = len(part.model.buffers) - 1
        elif index in operator.inputs:
            part.graph.inputs.append(numbers[index])
    part.model.operatorCodes.append(net.model.operatorCodes[operator.opcodeIndex])
    operator.opcodeIndex = 0
    operator.inputs = [numbers[index] for index in operator.inputs]
    operator.outputs = part.graph.outputs = [numbers[index] for index in operator.outputs]
    part.graph.operators.append(operator)
    return part.serialize()


def single_operators(dtype: str) -> Iterator[bytes]:
    net = cases.Cases(dtype)
    for family in (*_FAMILIES, cases.float_only) if net.is_float else _FAMILIES:
        family(net)
    with tempfile.TemporaryDirectory() as folder:
        net.save(Path(folder))  # for the shapes that it fills in
    return (_cut_out(net, operator) for operator in net.graph.operators)

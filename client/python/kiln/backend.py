"""ONNX's Backend interface. This module serves as one too, as is the custom.

A backend is told no sizes in advance. So a model with free dimensions and no `dims` or `shapes` is
compiled for each set of input shapes that it meets, and likewise for the values of any inputs that
decide a shape.
"""

import os
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.base
import onnx.defs
import onnx.helper

from kiln._arrays import Array
from kiln._compile import compile
from kiln._errors import RefusedError
from kiln._model import Model

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_MAX_VARIANTS = 64


class PreparedModel(onnx.backend.base.BackendRep):
    """A model that is ready to run. Threads may share it."""

    def __init__(self, model: onnx.ModelProto, threads: int = 1, **options: Any) -> None:
        self._source, self._threads, self._options = model.SerializeToString(), threads, options
        constants = {*(options.get("bind") or ()), *(t.name for t in model.graph.initializer)}
        constants.update(t.values.name for t in model.graph.sparse_initializer)
        self._inputs = [value.name for value in model.graph.input if value.name not in constants]
        self._outputs = [value.name for value in model.graph.output]
        self._tuple = onnx.backend.base.namedtupledict("Outputs", self._outputs)
        self._deciding: set[str] = set()  # the inputs whose values decide a shape
        self._variants: dict[Hashable, Model] = {}
        self._lock = threading.Lock()
        self._general: Model | None = None
        try:
            self._general = compile(self._source, **options).load(threads=threads)
        except RefusedError as refusal:
            if not _needs_inputs(refusal):
                raise

    def run(self, inputs: Any, **kwargs: Any) -> Any:
        """Run on a list, a mapping or one array. The outputs are a tuple that has names too."""
        named = self._name(inputs)
        model = self._general
        if model is None:
            with self._lock:
                model = self._variant({name: np.asarray(named[name]) for name in self._inputs})
        outputs = model.run({spec.name: named[spec.name] for spec in model.inputs})
        return self._tuple(*(outputs[name] for name in self._outputs))

    def _name(self, inputs: Any) -> Mapping[str, Any]:
        if not isinstance(inputs, Mapping):
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) == len(self._inputs):
                return dict(zip(self._inputs, inputs, strict=True))
        elif inputs.keys() == set(self._inputs):
            return inputs
        raise RefusedError(f"the model takes the inputs {self._inputs}")

    def _learn(self, refusal: RefusedError, inputs: dict[str, Array]) -> bool:
        """Note the inputs that the compiler asks to have bound, and return whether any is new."""
        text = "\n".join(diagnostic.text for diagnostic in refusal.diagnostics)
        asked = {name for name in inputs if f"--bind {name}=" in text}
        if not asked and "--bind" in text:  # a condition or a trip count
            asked = {name for name, x in inputs.items() if x.size == 1 and x.dtype.kind in "bi"}
        is_new = not asked <= self._deciding
        self._deciding |= asked
        return is_new

    def _variant(self, inputs: dict[str, Array]) -> Model:
        while True:
            key = tuple(
                (array.shape, array.tobytes() if name in self._deciding else None)
                for name, array in inputs.items()
            )
            try:
                model = self._variants.pop(key, None) or self._specialize(inputs)
                break
            except RefusedError as refusal:
                if not self._learn(refusal, inputs):
                    raise
        self._variants[key] = model
        if len(self._variants) > _MAX_VARIANTS:
            del self._variants[next(iter(self._variants))]
        return model

    def _specialize(self, inputs: dict[str, Array]) -> Model:
        free = {name: array for name, array in inputs.items() if name not in self._deciding}
        options: dict[str, Any] = self._options | {
            "dims": None,
            "shapes": {name: array.shape for name, array in free.items() if array.ndim},
            "bind": {**(self._options.get("bind") or {}), **{n: inputs[n] for n in self._deciding}},
        }
        return compile(self._source, **options).load(threads=self._threads)


def _needs_inputs(refusal: RefusedError) -> bool:
    """Return whether knowing the inputs may remove every obstacle."""
    errors = [d.text for d in refusal.diagnostics if d.severity == "error"]
    return all(any(flag in text for flag in ("--dim", "--shape", "--bind")) for text in errors)


class Backend(onnx.backend.base.Backend):
    """Keyword arguments are those of `kiln.compile`, and `threads`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Return whether the inputs and outputs are tensors of numbers, as an artifact's are."""
        types = [value.type for value in (*model.graph.input, *model.graph.output)]
        return cls.supports_device(device) and not any(
            kind.WhichOneof("value") not in (None, "tensor_type")
            or kind.tensor_type.elem_type == onnx.TensorProto.STRING
            for kind in types
        )

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | str | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> PreparedModel:
        if not cls.supports_device(device):
            raise RefusedError(f"kiln runs on the device CPU, not {device}")
        if not isinstance(model, onnx.ModelProto):
            kwargs.setdefault("folder", os.path.dirname(os.path.abspath(model)))
            model = onnx.load(model, load_external_data=False)
        # ONNX's test runner passes its tolerances along.
        return PreparedModel(
            model, **{k: v for k, v in kwargs.items() if k not in ("rtol", "atol")}
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the opset `opset_version` or else the newest that onnx knows."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        opset = kwargs.pop("opset_version", None) or _newest_opset(node.domain)
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_declare(name, np.asarray(value)) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        imports = [onnx.helper.make_opsetid(node.domain, opset)]
        return cls.run_model(
            onnx.helper.make_model(graph, opset_imports=imports), inputs, device, **kwargs
        )


def _declare(name: str, array: Array) -> onnx.ValueInfoProto:
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, code, array.shape)


def _newest_opset(domain: str) -> int:
    newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
    return newest.get(domain, 1)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

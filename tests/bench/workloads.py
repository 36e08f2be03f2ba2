"""The models that the benchmark knows, with their inputs and their right answers."""

import functools
import json
import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from harness.build import SOURCE_ROOT
from harness.models import Tensor, graph_inputs, random_inputs
from harness.reference import assert_close, bound_for

# With the most bytes that are live at once when each operator stores its result.
UNFUSED_PEAKS = {
    "resnet18": 6_422_528,
    "resnet50": 9_633_792,
    "mobilenetv2": 9_633_792,
    "efficientnet_b0": 14_450_688,
    "vit_small": 3_933_696,
    "minilm": 2_621_440,
    "distilgpt2": 6_750_208,
}
FLOAT = tuple(UNFUSED_PEAKS)
INT8 = ("resnet50_int8", "mobilenetv2_int8", "minilm_int8")
SMALL = (
    *("mnist", "ic_f32", "vww_f32", "kws_ref_f32", "ad_ref_f32"),
    *("magika", "silero_vad", "ultraface", "ppocr_cls"),
)
OUTSIDE = ("densenet121", "convnext_tiny", "shufflenet_v2", "swin_t", "lraspp", "whisper_encoder")

Shapes = Mapping[str, Sequence[int]]

_SHAPES: dict[str, Shapes] = {
    "magika": {"bytes": (1, 2048)},
    "silero_vad": {"input": (1, 576), "state": (2, 1, 128)},
    "ppocr_cls": {"x": (1, 3, 48, 192)},
}
_LOOSE_BOUND = 1e-3


def locate(name: str) -> Path:
    """Return a known model's file, which it exports first if that is needed and possible."""
    if name in SMALL:
        assert os.environ.get("KILN_CORPUS"), "set KILN_CORPUS to the folder that holds models/"
        return Path(os.environ["KILN_CORPUS"], "models", f"{name}.onnx").absolute()
    variable, flags = ("KILN_OUTSIDE", ["--outside"]) if name in OUTSIDE else ("KILN_SUITE", [])
    folder = Path(os.environ.get(variable) or SOURCE_ROOT / "build-tests/models").absolute()
    model = folder / f"{name}.onnx"
    if not model.exists():
        export = [str(SOURCE_ROOT / "tests/suite/export.sh"), *flags, str(folder)]
        subprocess.run(export, stdout=sys.stderr, check=True)
    return model


@dataclass(frozen=True)
class Reference:
    outputs: list[Tensor]
    operations: int  # in convolutions and matrix products, by their definitions
    is_quantized: bool


class Workload:
    """A model at fixed sizes. `folder` is for whatever is made from it."""

    def __init__(self, path: Path, folder: Path, sizes: Mapping[str, int], shapes: Shapes) -> None:
        self.name, self.model, self.folder = path.stem, path, folder
        model = onnx.load(path, load_external_data=False)
        self.output_names = [value.name for value in model.graph.output]
        # kiln's flags for the sizes, and a copy that tells the peers as much as kiln knows.
        self.options = _fix_shapes(model, {**_SHAPES.get(self.name, {}), **shapes})
        self.options += _fix_dimensions(model, sizes)
        self.fixed_model = path
        if _fix_weights(model) or self.options:
            self.fixed_model = folder / "fixed.onnx"
            onnx.load_external_data_for_model(model, str(path.parent))
            onnx.save(model, self.fixed_model)
        self.inputs = random_inputs(model)
        if self.name == "silero_vad":
            self.inputs["sr"] = np.array(16000)

    @property
    def size(self) -> int:
        """The bytes of the model and of its external data."""
        weights = onnx.load(self.model, load_external_data=False).graph.initializer
        data = {e.value for weight in weights for e in weight.external_data if e.key == "location"}
        return sum((self.model.parent / file).stat().st_size for file in (self.model.name, *data))

    @functools.cached_property
    def reference(self) -> Reference:
        """ONNX Runtime's run without optimizations, whose profile has every operator's shapes."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_profiling = True
        options.profile_file_prefix = str(self.folder / "profile")
        options.add_session_config_entry("session.disable_prepacking", "1")  # it hides shapes
        session = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        outputs = session.run(None, self.inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if "output_type_shape" in event["args"]]
        is_quantized = any("QuantizeLinear" in node["op_name"] for node in nodes)
        return Reference(outputs, sum(map(_count_operations, nodes)), is_quantized)

    def check(self, outputs: Sequence[Tensor], is_peer: bool) -> None:
        """Assert that the outputs are right. A peer has the loosest bound, to keep it in."""
        expected = self.reference.outputs
        if not self.reference.is_quantized:
            is_strict = self.name in FLOAT + SMALL and not is_peer
            assert_close(outputs, expected, bound_for(self.model) if is_strict else _LOOSE_BOUND)
            return
        bound = 0.01 if self.name == "minilm_int8" and not is_peer else 0.15
        for got, wanted in zip(outputs, expected, strict=True):
            error = np.linalg.norm(got.astype(float) - wanted) / np.linalg.norm(wanted)
            assert error <= bound, f"a relative RMS error of {error:.3g}"


def _fix_shapes(model: onnx.ModelProto, shapes: Shapes) -> list[str]:
    options = []
    for value in graph_inputs(model):
        if value.name in shapes:
            for axis, size in zip(
                value.type.tensor_type.shape.dim, shapes[value.name], strict=True
            ):
                axis.dim_value = size
            options += ["--shape", f"{value.name}={'x'.join(map(str, shapes[value.name]))}"]
    return options


def _fix_dimensions(model: onnx.ModelProto, sizes: Mapping[str, int]) -> list[str]:
    named = {}
    for value in graph_inputs(model):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_value <= 0:
                assert axis.dim_param in sizes, f"size the input '{value.name}' by --dim or --shape"
                named[axis.dim_param] = sizes[axis.dim_param]
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param in named:
                axis.dim_value = named[axis.dim_param]
    return [word for name, size in named.items() for word in ("--dim", f"{name}={size}")]


def _fix_weights(model: onnx.ModelProto) -> bool:
    """ONNX Runtime doesn't optimize for weights that are listed as inputs too."""
    inputs = graph_inputs(model)
    if len(inputs) == len(model.graph.input) or model.ir_version < 4:
        return False
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return True


def _count_operations(node: Mapping[str, Any]) -> int:
    inputs, outputs = (
        [shape for tensor in node[f"{side}_type_shape"] for shape in tensor.values()]
        for side in ("input", "output")
    )
    match node["op_name"]:
        case "Conv":
            factors = outputs[0] + inputs[1][1:]
        case "ConvTranspose":
            factors = inputs[0] + inputs[1][1:]
        case "MatMul" | "MatMulInteger":
            factors = outputs[0] + inputs[0][-1:]
        case "Gemm":
            factors = inputs[0] + outputs[0][-1:]
        case _:
            return 0
    return int(2 * math.prod(factors))

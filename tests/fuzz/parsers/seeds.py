"""The fuzzers: for each its target program, and the valid inputs that it starts from."""

import hashlib
import io
import struct
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import onnx.printer

from fuzz.graphs import BOUNDS, Graph, make_model
from fuzz.parsers import texts
from fuzz.parsers.tflite_seeds import single_operators
from harness import rpc
from harness.build import SOURCE_ROOT
from harness.copy_artifact import build_copy_artifact
from harness.http2 import framed
from harness.models import graph_inputs, parse
from suite.node_tests import shape_deciding_inputs

_NODE_TESTS = Path(onnx.backend.test.__file__).parent / "data" / "node"
_MAX_MODEL = 3000  # bytes; in a larger one most mutations would hit the weights
_TARGETS = ("generic", "x86-64-v3", "x86-64-v4", "aarch64", "cortex-m4")


def _options(*options: str) -> bytes:
    return "".join(f"\n%%O{option}" for option in options).encode()


def _node_models() -> Iterator[onnx.ModelProto]:
    """Yield two of ONNX's cases for each operator, with the inputs that decide shapes filled in."""
    cases: dict[str, list[Path]] = {}
    for path in sorted(_NODE_TESTS.glob("*/model.onnx")):
        if path.stat().st_size < _MAX_MODEL and "expanded" not in path.parent.name:
            cases.setdefault(onnx.load(path).graph.node[-1].op_type, []).append(path)
    for paths in cases.values():
        for path in dict.fromkeys((paths[0], paths[-1])):
            model = onnx.load(path)
            bound = shape_deciding_inputs(model)
            for index, value in enumerate(graph_inputs(model)):
                if value.name in bound and value.type.HasField("tensor_type"):
                    tensor = onnx.load_tensor(path.parent / f"test_data_set_0/input_{index}.pb")
                    tensor.name = value.name
                    model.graph.initializer.append(tensor)
            yield model


def _onnx() -> Iterator[bytes]:
    for index, model in enumerate(_node_models()):
        yield model.SerializeToString() + _options(f"target={_TARGETS[index % len(_TARGETS)]}")
    for seed in range(100):
        graph = Graph(seed)
        free = {size for value in graph.inputs for size in value.shape if isinstance(size, str)}
        dims = (f"dim={name}={BOUNDS[name][0]}..{BOUNDS[name][1]}" for name in sorted(free))
        if len(encoded := make_model([graph]).SerializeToString()) < _MAX_MODEL:
            yield encoded + _options("target=x86-64-v3", *dims)


def _onnx_text() -> Iterator[bytes]:
    yield from (text.encode() for text in texts.MODELS)
    yield from (onnx.printer.to_text(model).encode() for model in _node_models())


def _tflite() -> Iterator[bytes]:
    for index, model in enumerate(single_operators("int8")):
        yield model + _options("target=cortex-m55", *["backend=cmsis-nn"] * (index % 2))
    yield from single_operators("float32")


def _backends() -> Iterator[bytes]:
    yield (texts.BACKEND_MODEL + texts.BACKEND).encode()
    for path in ("client/python/kiln/marvell/marvell", "deploy/examples/openblas/openblas"):
        yield texts.BACKEND_MODEL.encode() + (SOURCE_ROOT / f"{path}.backend").read_bytes()


def _tensors() -> Iterator[bytes]:
    for dtype in ("<f4", ">i8", "?", "<f2", "u1"):
        for version in (1, 2, 3):
            file, array = io.BytesIO(), np.arange(6).reshape(2, 3).astype(dtype)
            np.lib.format.write_array(file, array.T if version == 2 else array, (version, 0))
            yield file.getvalue()
    for code in (1, 3, 7, 9, 10, 11, 13, 16, 17, 22, 23, 26):
        array = np.ones((2, 3), onnx.helper.tensor_dtype_to_np_dtype(code))
        yield onnx.numpy_helper.from_array(array, "x").SerializeToString()
        yield onnx.helper.make_tensor("x", code, [2, 3], array).SerializeToString()


def _bound_tensors() -> Iterator[bytes]:
    model = parse("(float[2,3] x) => (double[2,3] y) { y = Cast <to = 11> (x) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    for tensor in _tensors():
        is_npy = tensor.startswith(b"\x93NUMPY")
        array = (
            np.load(io.BytesIO(tensor))
            if is_npy
            else onnx.numpy_helper.to_array(onnx.load_tensor_from_string(tensor))
        )
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        model.graph.input[0].type.tensor_type.elem_type = code
        yield onnx.printer.to_text(model).encode() + b"\n%%X" + tensor


def _loader_files() -> Iterator[bytes]:
    yield from _tensors()
    with tempfile.TemporaryDirectory() as folder:
        small = ("-s", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16")
        yield build_copy_artifact(Path(folder, "copy.so"), *small).read_bytes()


def _streams() -> Iterator[bytes]:
    def stream(*messages: rpc.Message) -> bytes:
        return b"\x06" + b"".join(framed(message.SerializeToString()) for message in messages)

    model, library = b"a model", rpc.describe(b"", "LIBRARY", "ops")
    start = rpc.start(rpc.describe(model), library, held=[bytes(32)], emit="c", dim="n=1..4")
    yield stream(start, *rpc.chunks(model, size=3))
    yield stream(rpc.start({"role": "MODEL"}), *rpc.chunks(model))
    yield stream(
        rpc.message("CompileResponse", upload={"files": [0, 300]}),
        rpc.message("CompileResponse", diagnostic={"severity": "ERROR", "text": "no"}),
        rpc.message("CompileResponse", artifact={"key": bytes(32), "files": [library]}),
    )
    yield from (
        b"\x00" + text for text in (b"100m", b"16", b"caf%C3%A9 %", b"[::1]:80", b"unix:/a")
    )


def _shared_object(warnings: bytes, *contents: bytes) -> bytes:
    files = [rpc.describe(each, name=f"file-{index}") for index, each in enumerate(contents)]
    manifest = rpc.message("CompileResponse", artifact={"key": bytes(32), "files": files}).artifact
    record, joined = warnings + b"\0" + manifest.SerializeToString(), b"".join(contents)
    body: bytes = struct.pack("<8sQQ", b"kilnobj1", len(record), len(joined)) + record + joined
    address = struct.pack("<Q7sQ32x", 7, b"default", 0)
    return body + hashlib.sha256(address + body).digest()


def _shared() -> Iterator[bytes]:
    yield b"O\xff" + _shared_object(b"", b"an object")
    yield b"O\x04" + _shared_object(b"a warning\0another\0", b"source", b"", b"header")
    yield b"O\x00" + _shared_object(b"", *[b"x"] * 16)
    yield from (b"U" + text.encode() for text in texts.LOCATIONS)
    yield from (b"C" + text.encode() for text in texts.CREDENTIALS)


@dataclass(frozen=True)
class Fuzzer:
    program: str
    seeds: Callable[[], Iterator[bytes]]
    valid_share: float = 1  # of the seeds, at least

    def write_seeds(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        paths = []
        for index, seed in enumerate(self.seeds()):
            paths.append(folder / f"seed-{index}")
            paths[-1].write_bytes(seed)
        return paths


FUZZERS = {
    "onnx": Fuzzer("fuzz-compiler", _onnx, 0.85),
    "onnx-text": Fuzzer("fuzz-compiler", _onnx_text, 0.7),
    "tflite": Fuzzer("fuzz-compiler", _tflite, 0.95),
    "library": Fuzzer("fuzz-compiler", lambda: map(str.encode, texts.LIBRARIES)),
    "backend": Fuzzer("fuzz-compiler", _backends),
    "bind": Fuzzer("fuzz-compiler", _bound_tensors),
    "loader": Fuzzer("fuzz-loader", _loader_files),
    "grpc": Fuzzer("fuzz-grpc", _streams, 0.3),
    "settings": Fuzzer("fuzz-settings", lambda: map(str.encode, texts.SETTINGS)),
    "shared": Fuzzer("fuzz-shared", _shared),
}

"""Weights that lie in files beside the model."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from harness.models import normal, parse
from harness.reference import assert_close
from harness.rpc import Code, Rpc


def layers():
    return parse(
        """(float[2,3] x) => (float[2,5] y) {
            h = MatMul(x, w)
            shift = Constant <value = float[4] {1, 2, 3, 4}> ()
            s = Add(h, shift)
            y = MatMul(s, v)
        }""",
        w=normal(3, 4),
        v=normal(4, 5),
    )


def save_external(path, **settings):
    model = layers()
    constant = model.graph.node[1].attribute[0].t
    constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant), "shift"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        size_threshold=0,
        convert_attribute=True,
        **settings,
    )
    return path


def rewrite_entries(path, key, value):
    """Change one entry of every initializer's external data, or remove it if `value` is None."""
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        entries = {entry.key: entry.value for entry in tensor.external_data} | {key: value}
        del tensor.external_data[:]
        for name, text in entries.items():
            if text is not None:
                tensor.external_data.add(key=name, value=text)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_in_one_file_or_many(kiln, tmp_path, one_file):
    path = save_external(tmp_path / "m" / "m.onnx", all_tensors_to_one_file=one_file)
    assert len(list(path.parent.iterdir())) == (2 if one_file else 4)
    assert kiln.verify(path).report["graph_hash"] == kiln.graph_hash(layers())


def test_external_data_in_a_subfolder_without_lengths(kiln, tmp_path):
    (tmp_path / "m" / "weights").mkdir(parents=True)
    path = save_external(tmp_path / "m" / "m.onnx", location="weights/all.bin")
    rewrite_entries(path, "length", None)
    assert kiln.graph_hash(path) == kiln.graph_hash(layers())


def test_changed_external_data_is_another_model(kiln, tmp_path):
    path = save_external(tmp_path / "m.onnx", location="data")
    before = kiln.graph_hash(path)
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[::-1])
    assert kiln.graph_hash(path) != before


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", None, "names no file"),
        ("offset", "4096", "'data', which has only 144\n  that file is truncated"),
        ("offset", "-4", "offset or length of '-4'"),
        ("offset", "9" * 30, "offset or length of '999"),
        ("length", "8", r"holds 8 bytes, but float\[3,4\] needs 48"),
    ],
)
def test_bad_external_data_is_refused(kiln, tmp_path, key, value, cause):
    path = save_external(tmp_path / "m" / "m.onnx", location="data")
    rewrite_entries(path, key, value)
    assert re.search(cause, kiln.refusal(path))


def test_the_daemon_takes_data_from_the_request_and_never_from_its_disk(daemon, tmp_path):
    """kiln's own client refuses an absolute location, but another may send one."""
    path = save_external(tmp_path / "m.onnx", location="data")
    rewrite_entries(path, "location", str(tmp_path / "data"))
    answer = Rpc(daemon).compile(path.read_bytes(), emit="c")
    assert answer.code == Code.INVALID_ARGUMENT
    assert "which the request lacks" in answer.errors.split("\n")[0]


@pytest.mark.parametrize("layout", ["bazel", "hugging face"])
def test_model_and_data_may_be_links_into_a_store(kiln, tmp_path, layout):
    real = save_external(tmp_path / "blobs" / "model.onnx", location="model.onnx_data")
    view = tmp_path / "snapshots" / "main"
    view.mkdir(parents=True)
    for index, name in enumerate(["model.onnx", "model.onnx_data"]):
        blob = (real.parent / name).rename(real.parent / f"{index:040x}")
        (view / name).symlink_to(blob if layout == "bazel" else os.path.relpath(blob, view))
    assert kiln.graph_hash(view / "model.onnx") == kiln.graph_hash(layers())


@pytest.mark.skipif(
    not os.environ.get("KILN_LARGE_TESTS"), reason="set KILN_LARGE_TESTS=1, with 12 GB of memory"
)
def test_model_over_two_gigabytes(kiln, tmp_path):
    """One weight alone is past 2^31 bytes, and others lie on both sides of it."""
    depth, width = 16384, 33000
    model = parse(f"""(float[1,8] x) => (float[1,8] y, float[1,{width}] wide) {{
        narrow = MatMul(x, first)
        wide = MatMul(narrow, large)
        y = MatMul(wide, last)
    }}""")
    generator = np.random.default_rng(0)
    inputs = {"x": normal(1, 8)}
    values = [inputs["x"]]
    with (tmp_path / "data").open("wb") as data:
        for name, shape in {
            "first": (8, depth),
            "large": (depth, width),
            "last": (width, 8),
        }.items():
            weight = generator.random(shape, np.float32)
            weight -= 0.5
            tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            weight.tofile(data)
            values.append(values[-1] @ weight)
    onnx.save(model, tmp_path / "large.onnx")
    artifact = kiln.compile(tmp_path / "large.onnx")
    assert artifact.report["weight_bytes"] > 2**31
    assert_close(kiln.run(artifact, inputs), [values[3], values[2]])

"""ONNX's own test cases, through the daemon and as compiled code.

Only the inputs that decide a shape are bound. Every case passes, is out of scope and refused, or
is in node_exceptions.toml. A listed case that starts to pass fails here, so the list only shrinks.
"""

import tomllib
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.models import graph_inputs
from suite.node_tests import classify, shape_deciding_inputs

DATA = Path(onnx.__file__).parent / "backend/test/data"
SETS = ("node", "pytorch-converted", "pytorch-operator", "simple")
CASES = {
    f"{group}/{folder.name.removeprefix('test_')}": folder
    for group in SETS
    for folder in sorted((DATA / group).iterdir())
}
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("node_exceptions.toml").read_text())


def read_tensor(path):
    return onnx.numpy_helper.to_array(onnx.load_tensor(path))


def numbered(folder, word):
    return [folder / f"{word}_{i}.pb" for i in range(len(list(folder.glob(f"{word}_*.pb"))))]


def prepare(model, data):
    """Return the options for one data set, and the inputs that remain."""
    bound = shape_deciding_inputs(model)
    options, inputs = [], {}
    for value, path in zip(graph_inputs(model), numbered(data, "input"), strict=True):
        if value.name in bound:
            options += ["--bind", f"{value.name}={path}"]
            continue
        inputs[value.name] = tensor = read_tensor(path)
        kind = value.type.tensor_type
        is_fixed = kind.HasField("shape") and all(d.HasField("dim_value") for d in kind.shape.dim)
        if not is_fixed:
            options += ["--shape", f"{value.name}={'x'.join(map(str, tensor.shape))}"]
    return options, inputs


def assert_matches(actual, expected, rtol=1e-3, atol=1e-7):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if "float" in wanted.dtype.name:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def check_folder(kiln, folder, **tolerances):
    model = onnx.load(folder / "model.onnx")
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        options, inputs = prepare(model, data)
        actual = kiln.run(kiln.compile(folder / "model.onnx", *options), inputs)
        assert_matches(actual, [read_tensor(p) for p in numbered(data, "output")], **tolerances)


def sampled(name):
    """One case in eight also runs under the sanitizers."""
    return pytest.param(name, marks=[pytest.mark.heavy] if zlib.crc32(name.encode()) % 8 else [])


@pytest.mark.parametrize("name", [sampled(name) for name in CASES])
def test_onnx_case(kiln, name):
    folder = CASES[name]
    model = onnx.load(folder / "model.onnx")
    if classify(model) != "in scope":
        assert "error: " in kiln.refusal(folder / "model.onnx")
    elif name in EXCEPTIONS["refused"]:
        options, _ = prepare(model, folder / "test_data_set_0")
        assert EXCEPTIONS["refused"][name] in kiln.refusal(folder / "model.onnx", *options)
    elif name in EXCEPTIONS["faulty"]:
        with pytest.raises(AssertionError, match=r"Not equal to tolerance|Arrays are not equal"):
            check_folder(kiln, folder)
    else:
        check_folder(kiln, folder)


def test_every_exception_names_a_case():
    assert {*EXCEPTIONS["refused"], *EXCEPTIONS["faulty"]} <= set(CASES)


def test_cases_that_other_tools_got_wrong(kiln, corpus):
    folders = sorted(path.parent for path in corpus.glob("cases/*/model.onnx"))
    assert folders
    for folder in folders:
        print(folder.name)
        check_folder(kiln, folder, atol=1e-5)

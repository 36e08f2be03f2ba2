"""ONNX's own test cases, through the daemon and as compiled code.

Only the inputs that decide a shape are bound. Every case passes, is out of scope and refused, or
is in node_exceptions.toml. A listed case that starts to pass fails here, so the list only shrinks.
"""

import tomllib
import zlib
from pathlib import Path

import onnx
import pytest

from harness.cases import ONNX_CASES, check_folder, prepare
from suite.node_tests import classify

SETS = ("node", "pytorch-converted", "pytorch-operator", "simple")
CASES = {
    f"{group}/{folder.name.removeprefix('test_')}": folder
    for group in SETS
    for folder in sorted((ONNX_CASES / group).iterdir())
}
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("node_exceptions.toml").read_text())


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

"""A bad model gets status 1 and a message with its cause, and harms neither outputs nor daemon."""

import io
import pickle
import re
import zipfile

import numpy as np
import pytest

from harness.models import dense, normal, parse
from harness.networks import residual

LFS_POINTER = (
    f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 46748551\n"
).encode()


def zipped_checkpoint():
    """The layout that torch.save writes."""
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        archive.writestr("resnet/data.pkl", pickle.dumps({"fc.weight": None}, protocol=2))
        archive.writestr("resnet/byteorder", "little")
        archive.writestr("resnet/data/0", normal(64).tobytes())
        archive.writestr("resnet/version", "3\n")
    return contents.getvalue()


def pickled_checkpoint():
    """What torch.save wrote before version 1.6: a magic number, a version, then the contents."""
    return b"".join(pickle.dumps(part, protocol=2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))


def named(graph, **weights):
    model = parse(graph, **weights)
    model.graph.node[-1].name = "encoder/fc1"
    return model.SerializeToString()


def short_weight():
    model = dense()
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[:-4]
    return model.SerializeToString()


# Each file's contents, and patterns that its message must hold.
BAD_FILES = {
    "empty": (lambda: b"", ["empty"]),
    "truncated": (lambda: residual().SerializeToString()[:50_000], ["truncated|cut short"]),
    "text": (lambda: b"These are notes about a model.\n" * 9, ["ONNX"]),
    "noise": (lambda: np.random.default_rng(0).bytes(4096), ["ONNX"]),
    "Git LFS pointer": (lambda: LFS_POINTER, ["Git LFS", "git lfs pull"]),
    "zipped checkpoint": (zipped_checkpoint, ["PyTorch", "export"]),
    "pickled checkpoint": (pickled_checkpoint, ["PyTorch", "export"]),
    "unknown operator": (
        lambda: named("(float[2] x) => (float[2] y) { r = Relu(x)  y = Frobnicate(r) }"),
        ["node 1 'encoder/fc1'", "Frobnicate"],
    ),
    "operator of another domain": (
        lambda: named("(float[2] x) => (float[2] y) { y = com.example.Relu(x) }"),
        ["'encoder/fc1'", r"com\.example"],
    ),
    "inner dimensions": (
        lambda: named(
            "(float[1,8,384] x) => (float[1,8,16] y) { hidden = Relu(x)  y = MatMul(hidden, w) }",
            w=normal(512, 16),
        ),
        [
            r"node 1 'encoder/fc1' \(MatMul\): .*384 and 512",
            r"input 0 'hidden': float\[1,8,384\]",
            r"input 1 'w': float\[512,16\]",
        ],
    ),
    "broadcast": (
        lambda: named("(float[2,3] a, float[2,5] b) => (float[2,3] y) { y = Add(a, b) }"),
        [r"'encoder/fc1' \(Add\)", r"float\[2,3\]", r"float\[2,5\]"],
    ),
    "channels": (
        lambda: named(
            "(float[1,3,8,8] x) => (float[1,4,8,8] y) { y = Conv(x, w) }", w=normal(4, 5, 1, 1)
        ),
        [r"'encoder/fc1' \(Conv\)", r"float\[1,3,8,8\]", r"float\[4,5,1,1\]"],
    ),
    "undefined value": (
        lambda: named("(float[2] x) => (float[2] y) { y = Add(x, ghost) }"),
        ["'ghost'"],
    ),
    "cycle": (
        lambda: named("(float[2] x) => (float[2] y) { a = Add(x, y)  y = Relu(a) }"),
        ["cycle|itself|its own"],
    ),
    "short weight": (short_weight, ["'w'"]),
    "free dimension": (
        lambda: named("(float[1,seq] tokens) => (float[1,seq] y) { y = Relu(tokens) }"),
        ["input 'tokens' has a free dimension 'seq'", r"--dim seq=\d+", r"--dim seq=\d+\.\.\d+"],
    ),
}


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def write_model(folder, contents):
    path = folder / "model.onnx"
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file_is_refused_with_its_cause(kiln, tmp_path, kind):
    contents, patterns = BAD_FILES[kind]
    old = kiln.compile(dense()).path
    before = snapshot(old.parent)
    write_model(tmp_path, contents())

    # A relative name, since the folder is named after the test and would match the patterns.
    result = kiln("compile", "model.onnx", "-o", old, status=1)
    assert result.stdout == ""
    assert len(re.findall("^error: ", result.stderr, re.MULTILINE)) == 1, result.stderr
    for pattern in patterns:
        assert re.search(pattern, result.stderr), result.stderr
    assert snapshot(old.parent) == before
    kiln.verify(dense())


@pytest.mark.parametrize("emit", ["a", "c"])
def test_other_forms_keep_their_old_outputs(kiln, tmp_path, emit):
    old = kiln.compile(dense(), emit=emit).path
    before = snapshot(old.parent)
    model = write_model(tmp_path, BAD_FILES["inner dimensions"][0]())
    kiln("compile", model, "-o", old, "--emit", emit, status=1)
    assert snapshot(old.parent) == before


def test_second_refusal_says_as_much_as_the_first(kiln, tmp_path):
    model = write_model(tmp_path, BAD_FILES["inner dimensions"][0]())
    messages = [kiln.refusal(model), kiln.refusal(model)]
    assert all("'encoder/fc1'" in message for message in messages)


@pytest.mark.threads
def test_every_truncation_is_refused(kiln, tmp_path):
    contents = dense().SerializeToString()
    for size in range(len(contents)):
        assert "error: " in kiln.refusal(write_model(tmp_path, contents[:size])), size
    kiln.verify(dense())


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        (["--target", "pentium"], "pentium"),
        (["--dim", "sequence=3"], "sequence"),
        (["--shape", "absent=1x3"], "absent"),
    ],
)
def test_option_that_names_nothing_is_refused(kiln, options, culprit):
    assert culprit in kiln.refusal(dense(), *options)


def test_a_suggested_flag_can_be_pasted_into_a_shell(kiln):
    model = parse("(float[n] x) => (float[n] y) { y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch's size"
    assert "--dim 'batch'\\''s size'=128" in kiln.refusal(model)


def test_a_name_that_would_hide_a_standard_header_is_refused(kiln):
    model = parse("(float[2] x) => (float[2] y) { y = Relu(x) }")
    assert "<math.h>" in kiln.refusal(model, "--emit", "c", "--name", "math")

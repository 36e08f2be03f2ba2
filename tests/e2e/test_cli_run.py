"""`kiln run` and `kiln bench`, and so the loader, with NumPy and ONNX at the other end."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.client import Kiln
from harness.copy_artifact import build_copy_artifact
from harness.toolchain import cpu_runs

TYPES = sorted(set(TensorProto.DataType.keys()) - {"UNDEFINED", "STRING"})
NPY_TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8", "c16"]
FILES = ("table.npy", "column.npy", "count.npy")
TABLE = np.arange(9, dtype=np.float32).reshape(3, 3)


@pytest.fixture
def kiln(build, tmp_path):
    """A client with no daemon to reach."""
    return Kiln(build.kiln, f"unix:{tmp_path.name}", tmp_path)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return build_copy_artifact(tmp_path_factory.mktemp("artifact") / "copy.so")


def save(folder, table=TABLE, column=TABLE[0], count=2):
    for name, array in zip(FILES, (table, column, np.int64(count)), strict=True):
        np.save(folder / name, array)


def artifact_for(folder, dtype):
    code = helper.np_dtype_to_tensor_dtype(dtype)
    return build_copy_artifact(folder / "typed.so", TYPE=code, SIZE=dtype.itemsize)


def sample(dtype):
    """Return 5 x 3 values that reach a type's sign and its highest bytes."""
    values = np.random.default_rng(0).integers(-(1 << 62), 1 << 62, (5, 3))
    if "int" in dtype.name:
        return values.astype(dtype) if dtype.itemsize > 1 else values.astype(np.int8).astype(dtype)
    if dtype.kind == "b":
        return values > 0
    reals = values / (1 << 60)
    if "e8m0" in dtype.name:
        return (2.0 ** np.round(reals)).astype(dtype)
    return (reals + 1j * reals[::-1] if dtype.kind == "c" else reals).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("name", TYPES)
def test_tensor_proto_of_every_type(kiln, tmp_path, name):
    code = TensorProto.DataType.Value(name)
    table = sample(helper.tensor_dtype_to_np_dtype(code))
    typed = helper.make_tensor("column", code, [5], table[:, 1])
    assert not typed.raw_data
    onnx.save_tensor(numpy_helper.from_array(table), tmp_path / "table.pb")
    onnx.save_tensor(typed, tmp_path / "column.pb")
    np.save(tmp_path / "count.npy", np.int64(3))
    artifact = artifact_for(tmp_path, table.dtype)
    kiln("run", artifact, "table.pb", "column.pb", "count.npy", "-o", "out", "--format", "pb")
    outputs = [onnx.load_tensor(tmp_path / f"out/output_{i}.pb") for i in range(3)]
    assert outputs[0] == numpy_helper.from_array(table, "same")
    assert outputs[1] == numpy_helper.from_array(numpy_helper.to_array(typed)[:3], "head")
    assert_same(numpy_helper.to_array(outputs[2]), np.array(3))


@pytest.mark.parametrize("code", NPY_TYPES)
def test_npy_of_every_type_order_and_endianness(kiln, tmp_path, code):
    table = sample(np.dtype(code))
    save(tmp_path, np.asfortranarray(table.astype(f">{code}")), table[:, 0], count=4)
    kiln("run", artifact_for(tmp_path, table.dtype), *FILES, "-o", "out")
    for index, expected in enumerate([table, table[:4, 0], np.array(4)]):
        assert_same(np.load(tmp_path / f"out/output_{index}.npy"), expected)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(kiln, artifact, tmp_path, version):
    save(tmp_path)
    with (tmp_path / "table.npy").open("wb") as file:
        np.lib.format.write_array(file, TABLE, version)
    kiln("run", artifact, *FILES, "-o", "out")
    assert_same(np.load(tmp_path / "out/output_0.npy"), TABLE)


def test_empty_tensors(kiln, artifact, tmp_path):
    table, column = TABLE[:0], TABLE[:0, 0]
    outputs = kiln.run(artifact, {"table": table, "column": column, "count": np.int64(0)})
    assert [output.shape for output in outputs] == [(0, 3), (0,), ()]
    save(tmp_path, table, column, 0)
    kiln("run", artifact, *FILES, "-o", "out")
    assert_same(np.load(tmp_path / "out/output_0.npy"), table)


def test_inputs_by_name_and_position(kiln, artifact, tmp_path):
    save(tmp_path)
    (tmp_path / "table.npy").rename(tmp_path / "a=b.npy")
    (tmp_path / "copy.so").write_bytes(artifact.read_bytes())
    inputs = ("count=count.npy", "a=b.npy", 'table="column"=column.npy')
    kiln("run", "copy.so", *inputs, "-o", "out", "--threads", 4)
    assert_same(np.load(tmp_path / "out/output_1.npy"), TABLE[0, :2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"table": TABLE.astype("f8")}, "expected: float[rows=0..5,3]\n  given:    double[3,3]"),
        ({"table": TABLE[0]}, "'table' has rank 1, not 2"),
        ({"table": TABLE[:, :2]}, "'table' has size 2 on axis 1, not 3"),
        ({"table": np.zeros((6, 3), "f4")}, "makes 'rows' 6, outside the bounds 0..5"),
        ({"column": TABLE[0, :2]}, "makes 'rows' 2 on axis 0, but an earlier axis made it 3"),
        ({"count": 4}, "index in the data is out of range"),
        ({"table": np.array(["text"])}, "'table.npy': its element type"),
        ({"table": np.zeros(1, "f4,i4")}, "'table.npy': it holds records"),
    ],
)
def test_wrong_input_is_refused(kiln, artifact, tmp_path, arrays, message):
    save(tmp_path, **arrays)
    assert message in kiln("run", artifact, *FILES, "-o", "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("inputs", "status", "message"),
    [
        (FILES[:2], 1, "takes 3 inputs, not 2\n  input 0 'table': float[rows=0..5,3]"),
        ((*FILES, FILES[0]), 1, "takes 3 inputs, not 4"),
        (("tabel=table.npy", *FILES[1:]), 1, "no input 'tabel'"),
        (("table=table.npy", "table=table.npy", "count.npy"), 2, "given twice"),
        (("absent.npy", *FILES[1:]), 1, "'absent.npy': No such file"),
        (("short.npy", *FILES[1:]), 1, "'short.npy': its data is cut short"),
        (("empty", *FILES[1:]), 1, "'empty': it is empty"),
        (("many.npz", *FILES[1:]), 1, "zip archive"),
        (("text", *FILES[1:]), 1, "neither a .npy file nor"),
    ],
)
def test_wrong_files_are_refused(kiln, artifact, tmp_path, inputs, status, message):
    save(tmp_path)
    (tmp_path / "short.npy").write_bytes((tmp_path / "table.npy").read_bytes()[:-1])
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("1, 2, 3\n")
    np.savez(tmp_path / "many.npz", TABLE)
    assert message in kiln("run", artifact, *inputs, "-o", "out", status=status).stderr


def test_a_failure_replaces_no_output(kiln, artifact, tmp_path):
    save(tmp_path)
    (tmp_path / "out/output_2.npy").mkdir(parents=True)
    (tmp_path / "out/output_0.npy").write_text("old")
    assert "it is a folder" in kiln("run", artifact, *FILES, "-o", "out", status=1).stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"output_0.npy", "output_2.npy"}
    assert (tmp_path / "out/output_0.npy").read_text() == "old"


def test_type_that_npy_lacks_names_the_flag(kiln, tmp_path):
    artifact = build_copy_artifact(tmp_path / "a.so", TYPE=TensorProto.BFLOAT16, SIZE=2)
    message = kiln("run", artifact, *FILES, "-o", "out", status=1).stderr
    assert "bfloat16" in message and "--format pb" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: b"", "is not a shared object"),
        (lambda _: b"\x08\x0a\x12\x04onnx", "kiln compile MODEL"),
        (lambda _: b"!<arch>\n", "--emit so"),
        (lambda elf: elf[:30], "truncated"),
        (lambda elf: elf[: len(elf) // 2], "truncated"),
        (lambda elf: elf[:-1], "truncated"),
        (lambda elf: elf[:18] + b"\xf3\x00" + elf[20:], "is for another CPU"),
        (lambda elf: elf.replace(b"_kiln_descriptor", b"_some_other_name"), "not a kiln artifact"),
    ],
)
def test_file_that_is_no_artifact_is_refused(kiln, artifact, tmp_path, change, message):
    (tmp_path / "bad.so").write_bytes(change(artifact.read_bytes()))
    assert message in kiln("bench", "bad.so", status=1).stderr


def test_other_abi_is_refused(kiln, tmp_path):
    assert (
        "ABI 99" in kiln("bench", build_copy_artifact(tmp_path / "a.so", ABI=99), status=1).stderr
    )


def test_library_of_two_models_is_refused(kiln, tmp_path):
    alias = "-Wl,--defsym=other_kiln_descriptor=copy_kiln_descriptor"
    artifact = build_copy_artifact(tmp_path / "a.so", alias)
    assert "more than one model" in kiln("bench", artifact, status=1).stderr


def test_missing_instructions_are_named(kiln, tmp_path):
    artifact = build_copy_artifact(tmp_path / "a.so", FEATURES='"avx2 future avx512bw"')
    lacking = ["avx2"] * (not cpu_runs("x86-64-v3")) + ["future"]
    lacking += ["avx512bw"] * (not cpu_runs("x86-64-v4"))
    message = kiln("run", artifact, *FILES, "-o", "out", status=1).stderr
    assert f"this CPU lacks: {' '.join(lacking)}\n" in message
    assert "--target" in message


@pytest.mark.parametrize(("arguments", "rows"), [((), 5), (("--dim", "rows=2"), 2), (FILES, 3)])
def test_bench_reports_what_it_ran(kiln, artifact, tmp_path, arguments, rows):
    save(tmp_path)
    report = json.loads(kiln("bench", artifact, *arguments, "--runs", 7, "--json").stdout)
    assert report["inputs"] == {"table": [rows, 3], 'table="column"': [rows], "count": []}
    assert report["runs"] == 7
    assert 0 <= report["min_ms"] <= report["median_ms"] <= report["p90_ms"] <= report["max_ms"]


def test_bench_prints_a_line(kiln, artifact):
    assert kiln("bench", artifact, "--seconds", "0.01").stdout.startswith("median ")


@pytest.mark.parametrize(
    ("dim", "status", "message"),
    [("rows=6", 1, "0..5"), ("row=1", 1, "no free dimension 'row'"), ("rows", 2, "NAME=SIZE")],
)
def test_bench_refuses_a_bad_dimension(kiln, artifact, dim, status, message):
    assert message in kiln("bench", artifact, "--dim", dim, status=status).stderr

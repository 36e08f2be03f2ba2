"""Calling a loaded model on NumPy arrays."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import kiln
from harness.build import TIMEOUT
from harness.models import normal, parse
from harness.reference import assert_close

MOST = 1 << 16


@pytest.fixture(scope="module")
def artifact(daemon):
    graph = "(float[n,4] a, float[n,4] b) => (float[n,4] sum, float[n,4] product)"
    model = parse(graph + "{ sum = Add(a, b) product = Mul(a, b) }")
    return kiln.compile(model, dims={"n": (0, MOST)}, server=daemon.address)


@pytest.fixture
def model(artifact):
    return artifact.load()


def test_model_describes_itself(model, artifact):
    assert model.inputs[1] == kiln.TensorSpec("b", np.dtype("float32"), ("n", 4), (MOST, 4))
    assert (model.key, model.dims) == (artifact.key, {"n": (0, MOST)})
    assert "model(a: float32[n, 4], b: float32[n, 4]) -> (sum: " in repr(model)


@pytest.mark.parametrize("n", [0, 1, 37])
def test_inputs_by_position_and_by_name(model, n):
    a, b = normal(n, 4), normal(n, 4, seed=1)
    for outputs in (model(a, b), model(a, b=b), model(b=b, a=a), model.run([a, b]).values()):
        np.testing.assert_array_equal(list(outputs), [a + b, a * b])
    np.testing.assert_array_equal(model.run({"b": b, "a": a})["product"], a * b)


def test_outputs_outlive_later_runs_and_the_model(artifact):
    model, a = artifact.load(), normal(3, 4)
    first, _ = model(a, a)
    model(2 * a, a)
    del model
    np.testing.assert_array_equal(first, a + a)
    assert first.flags.owndata and first.flags.writeable


def test_nothing_is_copied(model):
    a = normal(MOST, 4)
    a.flags.writeable = False
    out = {"sum": np.empty_like(a), "product": np.empty_like(a)}
    tracemalloc.start()
    try:
        outputs = model.run([a, a], out)
        assert tracemalloc.get_traced_memory()[1] < a.nbytes / 10
        model(a, a)
        assert tracemalloc.get_traced_memory()[1] < 2.1 * a.nbytes
    finally:
        tracemalloc.stop()
    assert outputs["sum"] is out["sum"]
    np.testing.assert_array_equal(out["product"], a * a)


def test_any_layout_and_pythons_numbers(model):
    a = normal(4, 4)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(4, 4)
    for form in (a.T, a[::-1], np.broadcast_to(a[0], (4, 4)), a.astype(">f4"), unaligned):
        np.testing.assert_array_equal(model(form, a)[0], form + a)
    assert model([[1, 2, 3, 4]], [[0.5] * 4])[1].tolist() == [[0.5, 1, 1.5, 2]]


A = normal(2, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(A), "input 'b' is missing"),
        (lambda model: model(A, A, A), "3 inputs are too many"),
        (lambda model: model(A, a=A), "input 'a' is given twice"),
        (lambda model: model(A, c=A), "there is no input 'c'"),
        (lambda model: model(A, A.astype(float)), "'b' is float64, but the model takes float32"),
        (lambda model: model(A, None), "'b' is object"),
        (lambda model: model(A, 1.0), "'b' has rank 0"),
        (lambda model: model(A, A[:1]), "an earlier axis made it 2"),
        (lambda model: model(*[normal(MOST + 1, 4)] * 2), "outside the bounds"),
        (lambda model: model.run([A, A], {"total": A}), "no output 'total'"),
        (lambda model: model.run([A, A], {"sum": A}), "overlaps"),
        (lambda model: model.run([A, A], {"sum": normal(1, 4)}), r"shaped \(2, 4\)"),
        (lambda model: model.run([A, A], {"sum": normal(4, 2).T}), "C order"),
    ],
)
def test_bad_calls(model, call, message):
    with pytest.raises(kiln.RefusedError, match=message):
        call(model)
    assert_close(model(A, A), [A + A, A * A])


def test_size_that_the_data_decides():
    source = parse("(int32[n,3] x) => (int64[2,?] y) { y = NonZero(x) }")
    model = kiln.compile(source, shapes={"x": [(1, 5), 3]}).load()
    x = [[0, 7, 0], [1, 0, 2]]
    assert model.outputs[0].shape == (2, None)
    np.testing.assert_array_equal(model(x), np.nonzero(x))
    room = np.empty((2, 15), np.int64)
    written = model.run([x], {"y": room})["y"]
    assert np.shares_memory(written, room) and written.tolist() == [[0, 1, 1], [1, 0, 2]]
    with pytest.raises(kiln.RefusedError, match="is float64"):
        model([[0.5, 0, 0]])


@pytest.mark.parametrize(
    ("kind", "unfit"),
    [("int8", [300]), ("int8", [np.array(300)]), ("uint64", [-1]), ("int4", [8]), ("bool", [2])],
)
def test_pythons_integers_do_not_wrap_around(kind, unfit):
    source = parse(f"({kind}[1] x) => (float[1] y) {{ y = Cast<to=1>(x) }}", opset=21)
    model = kiln.compile(source).load()
    assert model([1]).tolist() == [1]
    with pytest.raises(kiln.RefusedError, match=f"is {kind}, which can't hold {unfit[0]}"):
        model(unfit)


def test_narrow_types():
    types = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.float16]
    names = [np.dtype(t).name.replace("_", "") for t in types]
    codes = [onnx.helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in types]
    inputs = ", ".join(f"{name}[3] x{i}" for i, name in enumerate(names))
    outputs = ", ".join(f"float[3] w{i}, {name}[3] y{i}" for i, name in enumerate(names))
    body = " ".join(
        f"w{i} = Cast<to=1>(x{i}) y{i} = Cast<to={code}>(w{i})" for i, code in enumerate(codes)
    )
    model = kiln.compile(parse(f"({inputs}) => ({outputs}) {{ {body} }}", opset=21)).load()
    arrays = [np.array([-3, 0, 7]).astype(t) for t in types]
    results = model(*arrays)
    for array, wide, again in zip(arrays, results[::2], results[1::2], strict=True):
        assert wide.tolist() == array.astype(np.float32).tolist()
        assert (again.dtype, again.tobytes()) == (array.dtype, array.tobytes())


def test_threads_share_a_model():
    w = normal(64, 64)
    source = parse("(float[n,64] x) => (float[n,64] y) { h = MatMul(x, w) y = MatMul(h, w) }", w=w)
    model = kiln.compile(source, dims={"n": (1, 400)}).load(threads=2)
    inputs = [normal(n, 64) for n in range(200, 400, 2)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(model, inputs)), [x @ w @ w for x in inputs])


def test_other_processes_can_use_a_model(artifact):
    model, a = artifact.load(threads=2), normal(MOST, 4)
    model(a, a)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_close(model(a, a), [a + a, a * a]), daemon=True)
    child.start()
    child.join(TIMEOUT)
    assert child.exitcode == 0
    assert_close(pickle.loads(pickle.dumps(model))(A, A), [A + A, A * A])


def test_file_that_is_no_artifact():
    with pytest.raises(kiln.RefusedError, match="test_python_call"):
        kiln.load(__file__)

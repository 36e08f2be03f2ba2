"""A run on several threads gives the bits of a run on one, through any parallel_for."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.descriptor import Library, RunStatus
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS
from harness.reference import assert_close, run_onnxruntime

TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, TASK, ctypes.c_void_p, ctypes.c_size_t)


def forwards(task, count):
    for index in range(count):
        task(index)


def backwards(task, count):
    for index in reversed(range(count)):
        task(index)


def at_once(task, count):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(task, range(count)))


def lend(call, strategy):
    """Give the call a parallel_for, and return the list that collects its counts."""
    counts = []

    def parallel_for(_pool, task, argument, count):
        counts.append(count)
        strategy(lambda index: task(argument, index), count)

    call.callback = PARALLEL_FOR(parallel_for)
    call.arguments.parallel_for = ctypes.cast(call.callback, ctypes.c_void_p)
    return counts


def block(rows="150"):
    return parse(
        f"""(float[{rows},96] x) => (float[{rows},96] y) {{
            h = MatMul(x, w)
            s = Softmax(h)
            p = MatMul(s, v)
            y = Add(p, x)
        }}""",
        w=normal(96, 520),
        v=normal(520, 96),
    )


def lookup():
    return parse(
        "(int64[4000] i) => (float[4000,64] y) { g = Gather(w, i)\n y = Tanh(g) }", w=normal(10, 64)
    )


@pytest.mark.threads
@pytest.mark.parametrize("name", NETWORKS)
def test_thread_count_does_not_change_the_result(kiln, name):
    model = NETWORKS[name]()
    inputs = random_inputs(model)
    artifact = kiln.compile(model)
    [alone] = kiln.run(artifact, inputs)
    for threads in (2, 7):
        assert kiln.run(artifact, inputs, "--threads", threads)[0].tobytes() == alone.tobytes()


@pytest.mark.parametrize("emit", ["so", "c"])
def test_any_parallel_for_serves(kiln, emit):
    model = block()
    inputs = random_inputs(model)
    library = Library(kiln.compile(model, emit=emit).shared_object())
    [alone] = library.bind(inputs).run()
    assert_close([alone], run_onnxruntime(model, inputs))
    assert library.bind(inputs, threads=4).run()[0].tobytes() == alone.tobytes()
    for strategy in (forwards, backwards, at_once):
        for threads in (2, 3, 40):
            call = library.bind(inputs, threads=threads)
            call.workspace[:] = 0xFF
            counts = lend(call, strategy)
            assert call.run()[0].tobytes() == alone.tobytes()
            assert 2 <= min(counts) <= max(counts) <= threads


def test_small_work_stays_on_the_calling_thread(kiln):
    model = block("rows")
    library = Library(kiln.compile(model, "--dim", "rows=0..600", "--target", "x86-64").path)
    for rows, is_shared in ((0, False), (1, False), (600, True)):
        inputs = random_inputs(model, rows=rows)
        call = library.bind(inputs, [rows], threads=2)
        counts = lend(call, at_once)
        assert call.run()[0].tobytes() == library.bind(inputs, [rows]).run()[0].tobytes()
        assert bool(counts) == is_shared


@pytest.mark.parametrize("strategy", [forwards, backwards, at_once])
def test_error_comes_back_from_any_thread(kiln, strategy):
    call = Library(kiln.compile(lookup()).path).bind(random_inputs(lookup()), threads=3)
    counts = lend(call, strategy)
    for position in (0, 2000, 3999):
        call.inputs[0][position] = 10
        assert call.attempt() == RunStatus.BAD_INDEX
        call.inputs[0][position] = 9
        assert call.attempt() == RunStatus.OK
    assert counts


def test_further_threads_need_a_workspace(kiln):
    model = parse("(float[400000] x) => (float[400000] y) { y = Tanh(x) }")
    library = Library(kiln.compile(model).path)
    for threads, status in (1, RunStatus.OK), (2, RunStatus.BAD_ARGUMENT):
        call = library.bind(random_inputs(model), threads=threads)
        call.arguments.workspace = None
        assert call.attempt() == status


def test_helpers_round_as_the_caller_does(kiln):
    libm, upward = ctypes.CDLL("libm.so.6"), 0x800
    inputs = random_inputs(block())
    library = Library(kiln.compile(block()).path)
    nearest, alone, shared = (library.bind(inputs, threads=n) for n in (1, 1, 2))
    nearest.run()
    with ThreadPoolExecutor(1) as helper:
        assert helper.submit(libm.fegetround).result() == 0
        lend(shared, lambda task, count: list(helper.map(task, range(count))))
        libm.fesetround(upward)
        try:
            alone.run(), shared.run()
        finally:
            libm.fesetround(0)
        assert not np.array_equal(alone.outputs, nearest.outputs)
        assert np.array_equal(alone.outputs, shared.outputs)

"""The key ignores what doesn't change an artifact, and covers everything that does."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from harness.build import write_script
from harness.disguises import DISGUISES, disguised
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS, residual
from harness.rpc import Rpc, chunks, start
from harness.sketch import Sketch

FORMS = ["so", "a", "c"]

GRAPH = """(float[1,3,6,6] x) => (float[1,4,6,6] y) {
    left = Conv<pads = [1,1,1,1], kernel_shape = [3,3]>(x, w1)
    right = Conv<pads = [1,1,1,1], kernel_shape = [3,3]>(x, w2)
    gate = Sigmoid(left)
    gated = Mul(gate, right)
    y = Softmax<axis = 1>(gated)
}"""


def small_model(graph=GRAPH, opset=17, seed=0, **weights):
    defaults = {"w1": normal(4, 3, 3, 3, seed=seed), "w2": normal(4, 3, 3, 3, seed=seed + 1)}
    return parse(graph, opset, **(defaults | weights))


def with_last_bit_changed():
    weight = normal(4, 3, 3, 3)
    weight.view(np.uint32).flat[-1] ^= 1
    return small_model(w1=weight)


CHANGES = {
    "one bit of a weight": with_last_bit_changed,
    "an attribute": lambda: small_model(GRAPH.replace("axis = 1", "axis = 2")),
    "padding": lambda: small_model(GRAPH.replace("[1,1,1,1]", "[2,0,0,2]", 1)),
    "an operator": lambda: small_model(GRAPH.replace("Sigmoid", "Relu")),
    "an edge": lambda: small_model(GRAPH.replace("Sigmoid(left)", "Sigmoid(right)")),
    "swapped weights": lambda: small_model(w1=normal(4, 3, 3, 3, seed=1), w2=normal(4, 3, 3, 3)),
    "a shape": lambda: small_model(GRAPH.replace("6,6]", "6,7]")),
    "an input's name": lambda: small_model(GRAPH.replace(" x)", " z)").replace("(x,", "(z,")),
    "an output's name": lambda: small_model(GRAPH.replace(" y", " z")),
    "an opset in which Softmax means something else": lambda: small_model(opset=11),
}


@pytest.fixture
def fresh(start_daemon, connect):
    """A client of a daemon with an empty cache."""
    return connect(start_daemon())


def assert_hit(artifact, original):
    assert artifact.report["cache"] == "hit"
    assert artifact.report["key"] == original.report["key"]
    assert artifact.report["graph_hash"] == original.report["graph_hash"]
    assert artifact.contents == original.contents


@pytest.mark.parametrize("emit", FORMS)
def test_same_file_is_a_hit_without_upload_even_after_a_restart(start_daemon, connect, emit):
    daemon = start_daemon()
    kiln = connect(daemon)
    model = kiln.save(small_model())
    first = kiln.compile(model, emit=emit)
    assert first.report["cache"] == "miss"
    assert first.report["uploaded_bytes"] == model.stat().st_size

    again = kiln.compile(model, emit=emit)
    daemon.stop()
    restarted = connect(start_daemon(folder=daemon.folder)).compile(model, emit=emit)
    for artifact in (again, restarted):
        assert_hit(artifact, first)
        assert artifact.report["uploaded_bytes"] == artifact.report["kernels_compiled"] == 0


@pytest.mark.parametrize("disguise", DISGUISES)
def test_disguised_copy_is_a_hit_after_its_upload(fresh, disguise):
    original = fresh.compile(small_model())
    path = fresh.save(disguised(small_model(), disguise))
    copy = fresh.compile(path)
    assert_hit(copy, original)
    assert copy.report["uploaded_bytes"] == path.stat().st_size
    assert fresh.compile(path).report["uploaded_bytes"] == 0
    assert fresh("hash", path).stdout == original.report["graph_hash"] + "\n"


@pytest.mark.parametrize("change", CHANGES)
def test_changed_model_is_a_miss(fresh, change):
    original = fresh.compile(small_model()).report
    changed = fresh.verify(CHANGES[change]()).report
    assert changed["cache"] == "miss"
    assert changed["graph_hash"] != original["graph_hash"]
    assert changed["key"] != original["key"]


def test_changed_option_or_target_is_a_miss(fresh):
    model = fresh.save(small_model(GRAPH.replace("float[1,", "float[n,")))

    def report(dim="n=1", target="x86-64-v3", **keywords):
        return fresh.compile(model, "--dim", dim, "--target", target, **keywords).report

    reports = [
        report(),
        *(report(dim=dim) for dim in ("n=2", "n=1..2", "n=1..3", "n=2..3")),
        *(report(target=target) for target in ("generic", "x86-64", "x86-64-v4")),
        *(report(emit=emit) for emit in ("a", "c")),
        report(name="other"),
    ]
    assert [each["cache"] for each in reports] == ["miss"] * len(reports)
    assert len({each["key"] for each in reports}) == len(reports)
    assert len({each["graph_hash"] for each in reports}) == 1


def test_order_of_options_is_ignored(fresh):
    model = parse("(float[m,n] x) => (float[m,n] y) { y = Relu(x) }")
    original = fresh.compile(model, "--dim", "m=2", "--dim", "n=3")
    assert_hit(fresh.compile(model, "--dim", "n=3", "--dim", "m=2"), original)


@pytest.mark.parametrize("restart", [False, True])
def test_changed_c_compiler_is_a_miss(start_daemon, connect, tmp_path, restart):
    compiler = write_script(tmp_path / "cc", 'exec gcc "$@"')
    daemon = start_daemon("--cc", compiler)
    before = connect(daemon).verify(small_model()).report

    write_script(compiler, 'exec clang "$@"')
    if restart:
        daemon.stop()
        daemon = start_daemon("--cc", compiler, folder=daemon.folder)
    after = connect(daemon).verify(small_model()).report
    assert after["cache"] == "miss"
    assert after["key"] != before["key"]
    assert after["graph_hash"] == before["graph_hash"]
    assert after["kernels_compiled"] == before["kernels_compiled"] > 0


def test_changed_compiler_behind_an_unchanged_wrapper_is_a_miss(start_daemon, connect, tmp_path):
    inner = write_script(tmp_path / "inner", 'exec gcc "$@"')
    wrapper = write_script(tmp_path / "cc", f'exec {shlex.quote(str(inner))} "$@"')
    daemon = start_daemon("--cc", wrapper)
    connect(daemon).compile(small_model())
    daemon.stop()

    write_script(inner, 'exec clang "$@"')
    kiln = connect(start_daemon("--cc", wrapper, folder=daemon.folder))
    assert kiln.compile(small_model()).report["cache"] == "miss"


@pytest.mark.parametrize("name", NETWORKS)
def test_two_daemons_return_the_same_bytes(start_daemon, connect, name):
    one, other = connect(start_daemon("--workers", 1)), connect(start_daemon("--workers", 3))
    model = NETWORKS[name]()
    copy = disguised(model, *DISGUISES)
    for emit in FORMS:
        first, second = one.compile(model, emit=emit), other.compile(copy, emit=emit)
        assert first.report["cache"] == second.report["cache"] == "miss"
        assert first.report["key"] == second.report["key"]
        assert first.contents == second.contents


@pytest.mark.parametrize("name", NETWORKS)
def test_retrained_weights_compile_no_kernel(fresh, name):
    original = fresh.compile(NETWORKS[name](seed=1))
    retrained = fresh.verify(NETWORKS[name](seed=2))
    assert retrained.report["cache"] == "miss"
    assert retrained.report["kernels_compiled"] == 0
    assert retrained.report["kernels_reused"] >= original.report["kernels_compiled"] > 0
    assert retrained.header.read_bytes() == original.header.read_bytes()


def test_another_name_compiles_no_kernel(fresh):
    fresh.compile(small_model())
    assert fresh.compile(small_model(), name="other").report["kernels_compiled"] == 0


def test_an_edit_compiles_only_what_changed(fresh):
    model = residual()
    original = fresh.compile(model).report
    model.graph.node[-1].output[0] = "scores"
    model.graph.node.append(onnx.helper.make_node("Softmax", ["scores"], ["output"]))
    edited = fresh.verify(model).report
    assert 0 < edited["kernels_compiled"] < original["kernels_compiled"] / 2


def test_weights_that_happen_to_be_equal_change_no_kernel(kiln):
    def model(**weights):
        return parse(
            """(float[3,29] x) => (float[3,29] y) {
                a = Mul(x, first)
                b = Add(a, second)
                c = Mul(b, gain)
                y = Sub(c, shift)
            }""",
            **weights,
        )

    row, one = normal(29), np.float32(1)
    kiln.verify(model(first=one, second=one, gain=row, shift=row))
    retrained = kiln.verify(model(first=one / 2, second=one * 3, gain=row, shift=-row))
    assert (retrained.report["cache"], retrained.report["kernels_compiled"]) == ("miss", 0)


def test_scales_that_happen_to_be_equal_change_no_kernel(kiln):
    def model(scale, zero_point):
        g = Sketch("int8[2,27] x", 21)
        flat = g.Reshape(g.DequantizeLinear("x", 0.25, np.int8(3)), [54])
        g.QuantizeLinear(flat, scale, np.int8(zero_point))
        return g.model

    kiln.verify(model(0.25, 3))
    assert kiln.verify(model(0.5, 0)).report["kernels_compiled"] == 0


def test_equal_requests_share_one_compile(start_daemon, connect, gate):
    daemon = start_daemon("--cc", gate.compiler, "--workers", 1)
    kiln, model = connect(daemon), small_model()
    gate.close()
    with ThreadPoolExecutor(4) as pool:
        try:
            requests = [pool.submit(kiln.compile, model)]
            gate.wait_for_held(1)
            copies = (model, model, disguised(model, *DISGUISES))
            requests += [pool.submit(kiln.compile, copy) for copy in copies]
            Rpc(daemon).wait_for(joined=3)
        finally:
            gate.open()
        first, *others = (request.result() for request in requests)
    assert first.report["cache"] == "miss"
    assert [artifact.report["cache"] for artifact in others] == ["joined"] * 3
    assert all(artifact.contents == first.contents for artifact in others)
    kiln.check(others[-1], model, random_inputs(model))


def test_a_hit_repeats_the_warnings(start_daemon):
    graph = "(float[0,4] x) => (float[0,4] y) { y = Relu(x) }"
    model = parse(graph).SerializeToString()
    daemon = start_daemon()
    first = Rpc(daemon).compile(model, emit="c")
    assert first.all("diagnostic")
    daemon.stop()
    rpc = Rpc(start_daemon(folder=daemon.folder))
    uploaded = rpc.send_all(start({"role": "MODEL"}, emit="c"), *chunks(model))
    for hit in (rpc.compile(model, emit="c"), uploaded):
        assert (hit.cache, hit.all("diagnostic")) == ("HIT", first.all("diagnostic"))

"""One artifact for several CPUs, and artifacts for another architecture than the daemon's."""

import json
import shutil

import numpy as np
import pytest

from harness.build import execute, write_script
from harness.descriptor import Library, RunStatus
from harness.emulation import AARCH64, HASWELL, HOST, NEHALEM, Caller, Machine
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS
from harness.reference import assert_close, run_onnxruntime
from harness.toolchain import cpu_runs

LEVELS = ["x86-64", "x86-64-v3", "x86-64-v4"]
ALL = ",".join(LEVELS)


def best_here():
    return [level for level in LEVELS if cpu_runs(level)][-1]


def layers():
    """Winograd's products, a strided convolution, and products of many rows and of one."""
    return parse(
        """(float[1,32,24,24] x) => (float[1,21] y) {
            a = Conv<pads = [1,1,1,1]>(x, w)
            b = Tanh(a)
            c = Conv<strides = [2,2]>(b, v)
            d = Softmax<axis = 1>(c)
            e = GlobalMaxPool(d)
            f = Flatten(e)
            y = MatMul(f, u)
        }""",
        w=normal(48, 32, 3, 3) / 17,
        v=normal(150, 48, 3, 3) / 20,
        u=normal(150, 21),
    )


def integers():
    return parse(
        """(float[7,52] x) => (float[7,226] y) {
            q = QuantizeLinear(x, scale, middle)
            p = MatMulInteger(q, w, middle)
            f = Cast<to = 1>(p)
            half = Cast<to = 10>(x)
            rounded = Cast<to = 1>(half)
            size = Abs(x)
            root = Sqrt(size)
            whole = Round(x)
            y = Concat<axis = 1>(f, rounded, root, whole)
        }""",
        scale=np.float32(0.25),
        middle=np.uint8(120),
        w=np.random.default_rng(0).integers(-128, 128, (52, 70), np.int8),
    )


def verify(caller, model, machine, **arguments):
    """Return the target that ran."""
    inputs = random_inputs(model)
    target, output = caller.run(*inputs.values(), on=machine, **arguments)
    assert_close([output], [run_onnxruntime(model, inputs)[0].ravel()])
    return target


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("emit", "compiler"), [("so", "cc"), ("a", "cc"), ("c", "gcc"), ("c", "clang")]
)
def test_each_cpu_runs_its_best_target(kiln, emit, compiler):
    caller = Caller(kiln.compile(layers(), "--target", ALL, emit=emit), Machine(compiler))
    assert verify(caller, layers(), HOST, threads=3) == best_here()
    assert verify(caller, layers(), HASWELL) == "x86-64-v3"
    assert verify(caller, layers(), NEHALEM, threads=2) == "x86-64"


@pytest.mark.heavy
def test_cpu_below_every_target_is_an_error(kiln):
    caller = Caller(kiln.compile(layers(), "--target", "x86-64-v3,x86-64-v4"))
    x = normal(1, 32, 24, 24)
    assert caller.run(x, on=NEHALEM, status=RunStatus.UNSUPPORTED_CPU)[0] == "none"


@pytest.mark.parametrize("model", [layers, integers])
def test_weights_are_stored_once(kiln, model):
    best, several = (
        kiln.compile(model(), "--target", targets, emit="c")
        for targets in ("x86-64-v4+vnni", f"{ALL}+vnni")
    )
    assert several.report["weight_bytes"] == best.report["weight_bytes"]


def test_loader_names_the_target_that_ran(kiln):
    artifact = kiln.verify(layers(), "--target", ALL)
    descriptor = Library(artifact.path).descriptor
    assert (descriptor.target.decode(), descriptor.cpu_features) == (ALL, b"")
    report = json.loads(kiln("bench", artifact.path, "--runs", 1, "--json").stdout)
    assert report["target"] == best_here()


def test_order_and_repeats_do_not_change_the_artifact(kiln):
    keys = {
        kiln.compile(layers(), "--target", targets, emit="c").report["key"]
        for targets in (ALL, "x86-64-v4,x86-64,x86-64-v3,x86-64")
    }
    assert len(keys) == 1


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("x86-64,aarch64", "different architectures"),
        ("generic,cortex-m4", "different architectures"),
        ("x86-64,", "unknown target ''"),
        ("x86-64,pentium", "unknown target 'pentium'"),
    ],
)
def test_bad_list_is_refused(kiln, targets, message):
    assert message in kiln.refusal(layers(), "--target", targets)


@pytest.mark.heavy
def test_source_that_falls_back_on_generic_builds_anywhere(kiln):
    artifact = kiln.compile(layers(), "--target", "generic,x86-64-v3", emit="c")
    assert verify(Caller(artifact, Machine("clang")), layers(), HASWELL) == "x86-64-v3"
    assert verify(Caller(artifact, AARCH64), layers(), AARCH64) == "generic"


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "emit"), list(zip(NETWORKS, ["so", "a", "c"], strict=True)))
def test_aarch64(kiln, name, emit):
    AARCH64.skip_unless_installed()
    model = NETWORKS[name]()
    caller = Caller(kiln.compile(model, "--target", "aarch64", emit=emit), AARCH64)
    assert verify(caller, model, AARCH64, threads=2) == "aarch64"
    binaries = (caller.program, *caller.program.parent.glob("*.so"))
    assert "fmla\tv" in execute("aarch64-linux-gnu-objdump", "-d", *binaries).stdout


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("target", "emit", "machine"),
    [
        ("aarch64", "so", AARCH64),
        ("x86-64-v3,x86-64-v4+vnni", "so", HASWELL),
        ("x86-64,x86-64-v3,x86-64-v4+vnni", "c", Machine("clang")),
    ],
)
def test_integers_and_halves_are_exact(kiln, target, emit, machine):
    machine.skip_unless_installed()
    model = integers()
    x = normal(7, 52) * 20
    _, output = Caller(kiln.compile(model, "--target", target, emit=emit), machine).run(x)
    np.testing.assert_array_equal(output, run_onnxruntime(model, {"x": x})[0].ravel())


def test_loader_refuses_another_architecture(kiln):
    AARCH64.skip_unless_installed()
    model = parse("(float[5] x) => (float[5] y) { y = Sin(x) }")
    artifact = kiln.compile(model, "--target", "aarch64")
    assert "is for aarch64" in kiln("bench", artifact.path, status=1).stderr
    versions = execute("readelf", "--version-info", artifact.path).stdout
    assert {word for word in versions.split() if word.startswith("GLIBC_")} == {"GLIBC_2.17"}


def test_cross_compiler_is_asked_for_and_in_the_key(start_daemon, connect, tmp_path):
    AARCH64.skip_unless_installed()
    model = parse("(float[5] x) => (float[5] y) { y = Relu(x) }")
    kiln = connect(start_daemon(env={"PATH": str(tmp_path)}))
    flags = ("compile", kiln.save(model), "--target", "aarch64", "-o", "model.so", "--json")
    assert "install gcc-aarch64-linux-gnu" in kiln(*flags, status=4).stderr

    keys, wrapper = set(), tmp_path / AARCH64.compiler
    for option in ("-DFIRST", "-DSECOND"):
        write_script(wrapper, f'exec {shutil.which(AARCH64.compiler)} {option} "$@"')
        keys.add(json.loads(kiln(*flags).stdout)["key"])
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("target", "emit", "machine"),
    [
        ("native", "so", HOST),
        pytest.param("generic", "c", HOST, marks=pytest.mark.heavy),
        pytest.param("aarch64", "a", AARCH64, marks=pytest.mark.heavy),
    ],
)
def test_subnormals_are_kept_unless_flushed(kiln, target, emit, machine):
    """The program fails if the flushing outlasts the run, or reaches the caller's own code."""
    machine.skip_unless_installed()
    model = parse("(float[64,4096] x) => (float[64,4096] y) { y = Mul(x, x) }")
    x = np.resize(np.float32([1e-20, 3, 1e-42]), (64, 4096))
    exact = (x * x).ravel()
    assert 0 < exact[0] < np.finfo(np.float32).tiny
    for flags, expected in (((), exact), (("--subnormals", "flush"), exact * (exact > 1))):
        caller = Caller(kiln.compile(model, "--target", target, *flags, emit=emit), machine)
        for threads in (1, 3):
            np.testing.assert_array_equal(caller.run(x, threads=threads)[1], expected)


def test_subnormals_option_is_checked(kiln):
    assert "keep or flush" in kiln.refusal(layers(), "--subnormals", "zero")

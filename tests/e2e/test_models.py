"""Whole networks agree with ONNX Runtime, in each form and for each target."""

from ctypes import c_size_t

import onnx
import pytest

from harness.build import SOURCE_ROOT
from harness.descriptor import Library, RunStatus
from harness.models import random_inputs
from harness.networks import NETWORKS, residual
from harness.reference import assert_close, bound_for, run_onnxruntime
from harness.toolchain import V4_ON_AVX2, build_shared_object, skip_unless_cpu_runs

CORPUS_MODELS = ["mnist", "ic_f32", "vww_f32", "kws_ref_f32", "ad_ref_f32"]
SUITE_MODELS = ["resnet18", "resnet50", "mobilenetv2", "efficientnet_b0"]

MAIN_FORMS = ["so native", "so x86-64-v3", "c generic", "c x86-64-v4"]
OTHER_FORMS = ["so generic", "so x86-64", "so x86-64-v4", "c x86-64-v3"]


def compile_runnable(kiln, model, form, *options):
    """Return a shared object. C source for AVX-512 is built for AVX2, which more CPUs have."""
    emit, target = form.split()
    narrowed = form == "c x86-64-v4"
    skip_unless_cpu_runs("x86-64-v3" if narrowed else target)
    artifact = kiln.compile(model, "--target", target, *options, emit=emit)
    if narrowed:
        return build_shared_object(artifact.header, artifact.path.with_suffix(".so"), V4_ON_AVX2)
    return artifact.shared_object()


def verify(kiln, model, form):
    library = compile_runnable(kiln, model, form)
    for seed in range(2):
        inputs = random_inputs(model, seed)
        kiln.check(library, model, inputs, bound_for(model))


@pytest.mark.parametrize("form", MAIN_FORMS + OTHER_FORMS)
@pytest.mark.parametrize("name", NETWORKS)
def test_small_network(kiln, name, form):
    verify(kiln, kiln.save(NETWORKS[name]()), form)


@pytest.mark.parametrize("form", MAIN_FORMS)
@pytest.mark.parametrize("name", CORPUS_MODELS)
def test_corpus_model(corpus, kiln, name, form):
    verify(kiln, corpus / "models" / f"{name}.onnx", form)


@pytest.mark.heavy
@pytest.mark.parametrize("form", MAIN_FORMS)
@pytest.mark.parametrize("name", SUITE_MODELS)
def test_suite_model(suite, kiln, name, form):
    verify(kiln, suite / f"{name}.onnx", form)


def test_example_model(kiln):
    verify(kiln, SOURCE_ROOT / "deploy/examples/strokes.onnx", "so native")


def verify_batches(kiln, model, form):
    library = compile_runnable(kiln, model, form, "--dim", "batch=1..8")
    for batch in (1, 3, 8):
        inputs = random_inputs(model, batch=batch)
        kiln.check(library, model, inputs)


@pytest.mark.parametrize("form", ["so native", "c generic", "c x86-64-v4"])
@pytest.mark.parametrize("name", NETWORKS)
def test_one_artifact_serves_every_batch(kiln, name, form):
    verify_batches(kiln, NETWORKS[name](batch="batch"), form)


@pytest.mark.heavy
def test_one_resnet18_serves_every_batch(suite, kiln):
    model = onnx.load(suite / "resnet18.onnx")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    verify_batches(kiln, model, "so native")


def test_fixed_batch(kiln):
    model = residual(batch="batch")
    kiln.verify(model, "--dim", "batch=3", inputs=random_inputs(model, batch=3))


@pytest.mark.parametrize("batch", [0, 9])
def test_batch_out_of_bounds_is_an_error(kiln, batch):
    model = residual(batch="batch")
    artifact = kiln.compile(model, "--dim", "batch=1..8")
    inputs = random_inputs(model, batch=batch)

    assert "batch" in kiln.failed_run(artifact, inputs)

    library = Library(artifact.path)
    assert [(d.name, d.min, d.max) for d in library.dimensions] == [(b"batch", 1, 8)]
    call = library.bind(inputs, [batch])
    assert call.attempt() == RunStatus.BAD_DIMENSION


def test_typed_entry_takes_the_batch_first(kiln):
    model = residual(batch="batch")
    library = Library(kiln.compile(model, "--dim", "batch=1..8").path)
    inputs = random_inputs(model, batch=3)
    call = library.bind(inputs, [3])
    pointers = [array.ctypes for array in (*call.inputs, *call.outputs, call.workspace)]

    def run(batch):
        return library.symbols.model_run(c_size_t(batch), *pointers)

    assert run(9) == run(2**32 + 3) == RunStatus.BAD_DIMENSION
    assert run(3) == RunStatus.OK
    assert_close(call.outputs, run_onnxruntime(model, inputs))

"""Runs of kernels that become one, and hold what lies between them a slab at a time."""

import numpy as np
import pytest

from harness.descriptor import Library
from harness.models import normal, parse, random_inputs
from harness.reference import assert_close, run_onnxruntime

SOFTMAX = """
    top = ReduceMax<axes = [-1]>(x)
    shifted = Sub(x, top)
    powers = Exp(shifted)
    total = ReduceSum(powers, last)
    y = Div(powers, total)
"""
LAYER_NORMALIZATION = """
    mean = ReduceMean<axes = [-1]>(x)
    centered = Sub(x, mean)
    squares = Mul(centered, centered)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    y = Div(centered, deviation)
"""


def compile_and_verify(kiln, model, *options, sizes=({},)):
    return kiln.verify_runs(model, [random_inputs(model, **size) for size in sizes], *options)


def workspace(artifact):
    return artifact.report["workspace_bytes"]


@pytest.mark.parametrize("shape", ["1,7", "3,333,197"])
@pytest.mark.parametrize("body", [SOFTMAX, LAYER_NORMALIZATION], ids=["softmax", "normalization"])
def test_spelled_out_row_operators_are_one_kernel(kiln, body, shape):
    model = parse(
        f"(float[{shape}] x) => (float[] y) {{ {body} }}",
        last=np.array([-1]),
        epsilon=np.float32(1e-5),
    )
    artifact = compile_and_verify(kiln, model)
    assert artifact.kernel_count == 1
    assert workspace(artifact) < 64 * 1024


def test_softmax_along_an_outer_axis(kiln):
    model = parse("(float[2,21,60,70] x) => (float[] y) { y = Softmax<axis = 1>(x) }")
    assert compile_and_verify(kiln, model).kernel_count == 1


def attention(length):
    return parse(
        f"""(float[{length},3,4,24] qkv, float[{length}] mask) => (float[] y) {{
            parts = Transpose<perm = [1, 2, 0, 3]>(qkv)
            q, k, v = Split(parts)
            keys = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(q, keys)
            masked = Add(scores, mask)
            weights = Softmax(masked)
            heads = MatMul(weights, v)
            y = Transpose<perm = [0, 2, 1, 3]>(heads)
        }}"""
    )


def test_attention_never_holds_all_its_scores(kiln):
    artifact = compile_and_verify(kiln, attention(301))
    assert workspace(artifact) < 4 * 301 * 301 * 4 / 2


def test_attention_over_a_bounded_length(kiln):
    sizes = [{"n": n} for n in (1, 5, 6, 49, 200, 400)]
    artifact = compile_and_verify(kiln, attention("n"), "--dim=n=1..400", sizes=sizes)
    assert workspace(artifact) < 4 * 400 * 400 * 4 / 2


def inverted_residual(shape, size, stride, dilation, pads):
    return parse(
        f"""(float[{shape}] x) => (float[] y) {{
            a = Conv<pads = [1, 0, 1, 2]>(x, expand)
            b = Relu(a)
            c = Conv<group = 120, strides = [{stride}, {stride}], pads = {pads},
                     dilations = [{dilation}, 1]>(b, depthwise)
            d = Relu(c)
            y = Conv(d, project)
        }}""",
        expand=0.2 * normal(120, 3, 3, 3),
        depthwise=0.2 * normal(120, 1, size, size),
        project=0.1 * normal(10, 120, 1, 1),
    )


@pytest.mark.parametrize(
    ("target", "size", "stride", "dilation", "pads"),
    [
        ("native", 3, 1, 1, [1, 1, 1, 1]),
        ("native", 5, 2, 1, [1, 2, 2, 1]),
        ("x86-64", 3, 2, 1, [0, 0, 1, 1]),
        ("native", 2, 3, 2, [9, 0, 11, 0]),
        ("generic", 3, 2, 1, [1, 1, 1, 1]),
    ],
)
def test_a_chain_of_convolutions_runs_in_bands(kiln, target, size, stride, dilation, pads):
    model = inverted_residual("2,3,157,19", size, stride, dilation, pads)
    artifact = compile_and_verify(kiln, model, "--target", target)
    assert workspace(artifact) < 2 * 120 * 157 * 19 * 4 / 2


def test_bands_of_a_bounded_image(kiln):
    model = inverted_residual("1,3,h,w", 3, 2, 1, [1, 1, 1, 1])
    sizes = [{"h": h, "w": w} for h, w in ((1, 1), (2, 40), (37, 5), (199, 33), (200, 40))]
    artifact = compile_and_verify(kiln, model, "--dim=h=1..200", "--dim=w=1..40", sizes=sizes)
    assert workspace(artifact) < 120 * 200 * 40 * 4 / 2


def test_what_the_scratch_held_before_does_not_matter(kiln):
    model = inverted_residual("2,3,157,19", 3, 1, 1, [1, 1, 1, 1])
    inputs = random_inputs(model)
    call = Library(kiln.compile(model).path).bind(inputs)
    call.workspace[:] = 0xFF
    assert_close(call.run(), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("rows", ["50", "n"])
def test_a_deep_product_is_summed_in_chunks(kiln, tmp_path, rows):
    model = parse(
        f"(float[{rows},12001] x) => (float[] y) {{ p = MatMul(x, w) y = Tanh(p) }}",
        w=0.01 * normal(12001, 70),
    )
    options = ["--dump", tmp_path / "dump", *(["--dim=n=1..200"] if rows == "n" else [])]
    sizes = [{"n": n} for n in (1, 7, 200)] if rows == "n" else [{}]
    compile_and_verify(kiln, model, *options, sizes=sizes)
    assert "chunk" in next(tmp_path.glob("dump/*schedule*")).read_text()

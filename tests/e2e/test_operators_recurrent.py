"""RNN, GRU and LSTM agree with ONNX Runtime, alone and in a published model."""

import numpy as np
import onnx
import pytest

from harness.descriptor import Library
from harness.models import normal, parse
from harness.reference import assert_close, bound_for, open_session, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH, FEATURES = 19, 5


def layer(kind, attributes, inputs="x, w, r, b, lengths, h", ways=1, layout=0):
    gates = GATES[kind] * WIDTH
    state = f"batch,{ways},{WIDTH}" if layout else f"{ways},batch,{WIDTH}"
    outputs = "y, last, cell" if kind == "LSTM" else "y, last"
    return parse(
        f"""(float[{"batch,time" if layout else "time,batch"},{FEATURES}] x, int32[batch] lengths,
             float[{state}] h) => ({outputs}) {{
            c = Neg(h)
            {outputs} = {kind}<hidden_size={WIDTH}, {attributes}>({inputs})
        }}""",
        14,
        w=normal(ways, gates, FEATURES) / 2,
        r=normal(ways, gates, WIDTH) / 4,
        b=normal(ways, 2 * gates),
        p=normal(ways, 3 * WIDTH),
    )


def inputs_for(time, lengths, ways=1):
    batch = len(lengths)
    return {
        "x": normal(time, batch, FEATURES),
        "lengths": np.array(lengths, np.int32),
        "h": normal(ways, batch, WIDTH),
    }


BOUNDS = ("--dim", "time=1..12", "--dim", "batch=1..4")
BOTH = 'direction="bidirectional"'


@pytest.mark.parametrize(
    ("kind", "attributes", "inputs"),
    [
        ("RNN", f'{BOTH}, activations=["Softsign", "Relu"], clip=1.5', "x, w, r, b, lengths, h"),
        ("GRU", 'direction="reverse", clip=2.0', "x, w, r, b, lengths, h"),
        ("GRU", f"{BOTH}, linear_before_reset=1", 'x, w, r, b, "", h'),
        ("LSTM", f"{BOTH}, clip=0.7", "x, w, r, b, lengths, h, c, p"),
        (
            "LSTM",
            (
                'input_forget=1, activations=["HardSigmoid", "Elu", "ScaledTanh"],'
                " activation_alpha=[0.3, 0.8, 1.2], activation_beta=[0.4, 0.6]"
            ),
            "x, w, r",
        ),
    ],
)
def test_attributes_at_bounded_sizes(kiln, kind, attributes, inputs):
    ways = 2 if BOTH in attributes else 1
    model = layer(kind, attributes, inputs, ways)
    artifact = kiln.compile(model, *BOUNDS)
    shortest = 1 if kind == "RNN" else 0  # ONNX Runtime's RNN leaves an empty row's state unwritten
    for time, lengths in ((1, [1]), (12, [12, 3, shortest, 7]), (5, [2, 4])):
        given = inputs_for(time, lengths, ways)
        kiln.check(artifact, model, given)


def test_batch_first_layout_is_a_transposition(kiln):
    """ONNX Runtime has only the default layout."""
    given = inputs_for(6, [6, 2, 5], ways=2)
    y, last = run_onnxruntime(layer("GRU", BOTH, ways=2), given)
    artifact = kiln.compile(layer("GRU", f"{BOTH}, layout=1", ways=2, layout=1), *BOUNDS)
    given |= {name: given[name].swapaxes(0, 1) for name in ("x", "h")}
    assert_close(kiln.run(artifact, given), [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])
    for wrong in (7, -1):
        given["lengths"][1] = wrong
        assert "these sizes" in kiln.failed_run(artifact, given)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (BOTH, "W should have the shape"),
        ('activations=["Cube"]', "'Cube'"),
        ("clip=-1.0", "clip must be positive"),
    ],
)
def test_refusals(kiln, attributes, message):
    assert message in kiln.refusal(layer("RNN", attributes), *BOUNDS)


def voice(rate, count):
    """Bursts of a gliding, harmonic tone over noise, to which the detector responds."""
    time = np.arange(count) / rate
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(9 * time)) / rate
    tone = sum(np.sin(k * phase) / (1 + abs(k - 4)) for k in range(1, 20))
    return (0.2 * tone * np.maximum(np.sin(7 * time), 0) + 0.003 * normal(count)).astype(np.float32)


@pytest.mark.parametrize("is_bound", [True, False])
@pytest.mark.parametrize(("rate", "chunk"), [(16000, 576), (8000, 288)])
def test_silero_vad_over_a_stream(corpus, kiln, rate, chunk, is_bound):
    path = corpus / "models" / "silero_vad.onnx"
    options = ["--shape", f"input=1x{chunk}", "--shape", "state=2x1x128"]
    options += ["--bind", f"sr={rate}"] if is_bound else []
    library = Library(kiln.compile(path, *options).path)
    session = open_session(onnx.load(path), optimize=False)
    rates = {"sr": np.array(rate)}
    state = expected_state = np.zeros((2, 1, 128), np.float32)
    speech, expected_speech = [], []
    for samples in voice(rate, 100 * chunk).reshape(100, 1, chunk):
        inputs = {"input": samples, "state": state} | ({} if is_bound else rates)
        chance, state = library.bind(inputs).run()
        expected, expected_state = session.run(
            None, {"input": samples, "state": expected_state} | rates
        )
        assert_close([state], [expected_state], bound_for(path))
        speech.append(chance)
        expected_speech.append(expected)
    assert np.ptp(expected_speech) > 0.1
    assert_close([np.array(speech)], [np.array(expected_speech)], bound_for(path))

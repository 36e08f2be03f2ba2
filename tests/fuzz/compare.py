"""Holds compiled code and the evaluator to ONNX Runtime or NumPy, on a batch of random graphs."""

import io
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from fuzz.exact_graphs import ExactGraph, make_exact_model
from fuzz.graphs import BOUNDS, Graph, make_model
from harness.build import TIMEOUT, execute
from harness.client import Artifact, Kiln
from harness.emulation import AARCH64, HASWELL, HOST, Machine
from harness.models import Tensor, Tensors, random_inputs
from harness.reference import FLOAT_BOUND, open_session
from harness.toolchain import WARNINGS, cpu_runs

BATCH = 20
TARGETS = ("x86-64-v3", "generic", "x86-64-v4", "x86-64-v3+vnni", "x86-64")
_RUNNER = Path(__file__).with_name("runner.c")


def _build(artifact: Artifact, machine: Machine, *flags: str) -> list[str]:
    """Return a command. Vector types need no particular CPU, so any source runs on the host."""
    program = artifact.path / "runner"
    sources = [_RUNNER, *artifact.path.glob("*.c")]
    flags += ("-DKILN_SKIP_CPU_CHECK", "-Wno-psabi") if machine is HOST else ("-O1",)
    include = f"-I{_RUNNER.parents[2]}"
    execute(machine.compiler, "-pipe", *WARNINGS, include, *flags, *sources, "-o", program, "-lm")
    return [*machine.emulator, str(program)]


class Reference:
    """ONNX Runtime's outputs for one set of inputs, and how far another result may be from them."""

    def __init__(self, session: InferenceSession, inputs: Tensors) -> None:
        self._session, self._inputs = session, inputs
        self.outputs = self._run(inputs)

    def _run(self, inputs: Tensors) -> dict[str, Tensor]:
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, inputs), strict=True))

    def check(self, name: str, got: Tensor, label: str) -> None:
        wanted = self.outputs[name]
        # An output that has cancelled to nearly 0 keeps the error of its terms, which are near 1.
        bound = FLOAT_BOUND * float(np.abs(wanted).max(initial=1))
        if not np.allclose(got, wanted, 0, bound):
            # Some graphs magnify rounding, as the sine of a large sum does. They are allowed what
            # the reference itself moves by when its inputs move by a few units in the last place.
            nudged = {
                key: np.asarray(x * np.float32(1 + 2**-20)) for key, x in self._inputs.items()
            }
            bound += float(np.abs(self._run(nudged)[name] - wanted).max())
        np.testing.assert_allclose(got, wanted, 0, bound, equal_nan=False, err_msg=label)


def _check_run(
    command: list[str], dimensions: Sequence[int], inputs: Tensors, reference: Reference
) -> None:
    expected = reference.outputs
    sizes = np.array([*dimensions, *(tensor.nbytes for tensor in expected.values())], np.uintp)
    request = b"".join(tensor.tobytes() for tensor in (sizes, *inputs.values()))
    run = subprocess.run(command, input=request, capture_output=True, timeout=TIMEOUT)
    assert run.returncode == 0, f"status {run.returncode} at {dimensions}: {run.stderr.decode()}"
    reply = io.BytesIO(run.stdout)
    for name, wanted in expected.items():
        label = f"{name} at {dimensions}, from {command[-1]}"
        shape = np.frombuffer(reply.read(wanted.ndim * sizes.itemsize), np.uintp)
        assert tuple(shape) == wanted.shape, f"{label}: {shape}, not {wanted.shape}"
        got = np.frombuffer(reply.read(wanted.nbytes), np.float32).reshape(wanted.shape)
        reference.check(name, got, label)


def bound_options(graphs: Sequence[Graph]) -> dict[str, str]:
    """Return the option for each free dimension, in the order of the artifact's."""
    axes = (size for graph in graphs for value in graph.inputs for size in value.shape)
    free = (size for size in axes if isinstance(size, str))
    return {name: f"--dim={name}={BOUNDS[name][0]}..{BOUNDS[name][1]}" for name in free}


def sizes_to_try(batch: int) -> list[dict[str, int]]:
    """Return the least sizes, the greatest, and some between."""
    return [
        {name: low for name, (low, _) in BOUNDS.items()},
        {name: high for name, (_, high) in BOUNDS.items()},
        {name: low + batch % (high - low) for name, (low, high) in BOUNDS.items()},
    ]


def check_graphs(kiln: Kiln, seeds: Sequence[int], target: str | None = None) -> None:
    """The first seed's batch decides the target and the sizes, so one graph can be run again."""
    batch = seeds[0] // BATCH
    graphs = [Graph(seed) for seed in seeds]
    model = make_model(graphs)
    path = kiln.save(model)
    session = open_session(model, optimize=False)
    free = bound_options(graphs)
    target = target or TARGETS[batch % len(TARGETS)]
    artifact = kiln.compile(path, "--target", target, *free.values(), emit="c")
    if target == "aarch64":
        command = _build(artifact, AARCH64)
    elif "," in target:  # a lesser target runs, on weights that were packed for the best
        command = _build(artifact, HASWELL)
    else:
        command = _build(artifact, HOST, "-fsanitize=address")
    for sizes in sizes_to_try(batch)[0 if free else -1 :]:
        inputs = random_inputs(model, batch, **sizes)
        reference = Reference(session, inputs)
        _check_run(command, [sizes[name] for name in free], inputs, reference)

    # With every input bound, the evaluator does the work and the artifact only copies.
    binds = zip(inputs, kiln.save_inputs(inputs), strict=True)
    folded = kiln.compile(path, *(f"--bind={name}={file}" for name, file in binds), emit="c")
    _check_run(_build(folded, HOST), [], {}, reference)


def check_exact_graphs(kiln: Kiln, seeds: Sequence[int], target: str | None = None) -> None:
    """Runs optimized code with the target's own instructions, so it tests the C compiler too."""
    graphs = [ExactGraph(seed) for seed in seeds]
    targets = [name for name in (*TARGETS, "x86-64-v4+vnni") if cpu_runs(name)]
    target = target or targets[seeds[0] // BATCH % len(targets)]
    options = [option for graph in graphs for option in graph.options]
    artifact = kiln.compile(make_exact_model(graphs), "--target", target, *options, emit="c")
    inputs = {x.name: graph.tensors[x.name] for graph in graphs for x in graph.inputs}
    expected = {name: graph.tensors[name] for graph in graphs for name in graph.outputs}
    outputs = kiln.run(artifact, inputs, "--threads=2")
    for (name, wanted), got in zip(expected.items(), outputs, strict=True):
        np.testing.assert_array_equal(got, wanted, f"{name} on {target}", strict=True)

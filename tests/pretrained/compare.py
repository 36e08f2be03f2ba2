"""Compile each model that export.py left in a folder, and compare it with ONNX Runtime.

    python -m pretrained.compare FOLDER [NAME ...]

A model is compiled once, with bounds that cover all its samples.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from harness.client import Kiln, temporary_client
from harness.models import Tensor, Tensors, graph_inputs
from harness.reference import open_session

FLOAT_BOUND = 1e-3  # the largest difference, as a share of the output's largest magnitude
QUANTIZED_BOUND = 0.15  # the relative RMS of the differences, in which single steps have grown


def load_samples(model: Path) -> dict[str, Tensors]:
    names = [value.name for value in graph_inputs(model)]
    files = {path.stem: np.load(path) for path in sorted(model.parent.glob("*.npz"))}
    return {sample: {name: file[name] for name in names} for sample, file in files.items()}


def shape_flags(samples: Iterable[Tensors]) -> Iterator[str]:
    first, *others = samples
    for name in first:
        axes = zip(*(sample[name].shape for sample in (first, *others)), strict=True)
        yield f"--shape={name}=" + "x".join(f"{min(sizes)}..{max(sizes)}" for sizes in axes)


def error_of(actual: Tensor, expected: Tensor, is_quantized: bool) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return np.inf
    if is_quantized:
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def compare(kiln: Kiln, model: Path) -> bool:
    """Print a row for each sample, and return whether all were within the bound."""
    name, samples = model.parent.name, load_samples(model)
    is_quantized = name.endswith("_quantized")
    bound = QUANTIZED_BOUND if is_quantized else FLOAT_BOUND
    artifact = kiln.compile(model, *shape_flags(samples.values()))
    session = open_session(model, optimize=False)
    is_right = True
    for sample, inputs in samples.items():
        pairs = zip(kiln.run(artifact, inputs), session.run(None, inputs), strict=True)
        error = max(error_of(actual, expected, is_quantized) for actual, expected in pairs)
        is_right &= error <= bound
        verdict = "right" if error <= bound else "WRONG"
        print(f"| {name} | {sample} | {error:.1e} | {bound:.1e} | {verdict} |", flush=True)
    return is_right


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).absolute()
    names = sys.argv[2:] or sorted(path.parent.name for path in folder.glob("*/model.onnx"))
    failed = []
    print("| Model | Sample | Error | Bound | |\n|---|---|---|---|---|")
    with temporary_client() as kiln:
        for name in names:
            try:
                is_right = compare(kiln, folder / name / "model.onnx")
            except AssertionError as failure:  # the harness asserts that kiln's commands succeed
                print(failure, file=sys.stderr)
                is_right = False
            if not is_right:
                failed.append(name)
    if failed or not names:
        sys.exit(f"failed: {', '.join(failed) or 'the folder has no models'}")


if __name__ == "__main__":
    main()

"""Benchmarks kiln beside ONNX Runtime on one thread, and prints a Markdown table."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.contenders import Contender, KilnContender, OnnxRuntimeContender, Workload
from bench.measure import measure
from bench.report import cpu_name, format_table
from harness.build import Build
from harness.client import Kiln
from harness.daemon import Daemon
from harness.models import graph_inputs, random_inputs


def find_models(word: str) -> list[Path]:
    path = Path(word).absolute()
    if path.is_dir() and (models := sorted(path.glob("*.onnx"))):
        return models
    for model in (path, Path(os.environ.get("KILN_SUITE", ""), f"{word}.onnx").absolute()):
        if model.is_file():
            return [model]
    raise argparse.ArgumentTypeError(
        f"'{word}' is not a model, a folder of models, or the name of a model in $KILN_SUITE"
    )


def dimension(word: str) -> tuple[str, int]:
    name, size = word.split("=")
    return name, int(size)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run.sh", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=find_models, help="files, folders, or names in $KILN_SUITE")
    add("--target", default="native", help="kiln's target (default: native)")
    add("--dim", action="append", default=[], type=dimension, help="NAME=SIZE, as in seq=128")
    add("--seconds", default=5, type=float, help="the time to spend on each model (default: 5)")
    return parser.parse_args()


def make_workload(model: Path, sizes: dict[str, int]) -> Workload:
    shapes = [value.type.tensor_type.shape for value in graph_inputs(model)]
    free = {axis.dim_param for shape in shapes for axis in shape.dim if axis.dim_param}
    assert free <= set(sizes), f"add --dim {min(free - set(sizes))}=SIZE"
    dimensions = {name: sizes[name] for name in sorted(free)}
    return Workload(model, random_inputs(model, **dimensions), dimensions)


def measure_all(
    models: list[Path], contenders: list[Contender], arguments: argparse.Namespace
) -> Iterator[tuple[str, list[float]]]:
    """Yield the medians of each model that every contender gets right."""
    for model in models:
        print(f"measuring {model.stem}", file=sys.stderr)
        try:
            workload = make_workload(model, dict(arguments.dim))
            yield model.stem, measure(workload, contenders, arguments.seconds)
        except AssertionError as error:
            print(f"error: {model.stem} is left out: {error}", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    models = [model for found in arguments.models for model in found]
    build = Build.from_environment()
    with tempfile.TemporaryDirectory() as folder, Daemon(build.kilnd, Path(folder)) as daemon:
        kiln = Kiln(build.kiln, daemon.address, Path(folder))
        contenders: list[Contender] = [
            KilnContender(kiln, arguments.target),
            OnnxRuntimeContender(),
        ]
        medians = dict(measure_all(models, contenders, arguments))
    if medians:
        print(f"Median times on one thread of {cpu_name()}.\n")
        print(format_table([contender.name for contender in contenders], medians))
    return 0 if len(medians) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Benchmarks kiln beside its peers, and prints Markdown tables and a chart."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from bench.chart import svg_chart, text_chart
from bench.contenders import IREE, KILN, ONNXRUNTIME, OPENVINO, TVM, Contender, all_contenders
from bench.goals import GOALS
from bench.measure import Result, measure
from bench.native import measure_peak
from bench.report import Results, costs_table, cpu_name, goals_table, ratios_table, times_table
from bench.workloads import FLOAT, INT8, OUTSIDE, SMALL, Workload, locate
from harness.build import Build

KNOWN = FLOAT + INT8 + SMALL + OUTSIDE


def models(word: str) -> list[str | Path]:
    path = Path(word).absolute()
    found = sorted(path.glob("*.onnx")) if path.is_dir() else [path] * path.is_file()
    if word not in KNOWN and not found:
        raise argparse.ArgumentTypeError(
            f"'{word}' is not a model, a folder of models, or one of {', '.join(KNOWN)}"
        )
    return [word] if word in KNOWN else [*found]


def rows(word: str) -> list[str]:
    if not set(word.split(",")) <= set(GOALS):
        raise argparse.ArgumentTypeError(f"the rows are {', '.join(GOALS)}")
    return word.split(",")


def dimension(word: str) -> tuple[str, int]:
    name, size = word.rsplit("=", 1)
    return name, int(size)


def shape(word: str) -> tuple[str, list[int]]:
    name, sizes = word.rsplit("=", 1)
    return name, [int(size) for size in sizes.split("x")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/run.sh", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=models, help="names, files or folders (default: the rows' own)")
    add("--rows", type=rows, help=f"some of {','.join(GOALS)} (default: all; for files, float)")
    add("--without", action="append", default=[], choices=(OPENVINO, IREE, TVM), help="a peer")
    add("--target", default="native", help="kiln's target (default: native)")
    add("--dim", action="append", default=[("seq", 128)], type=dimension, help="as in seq=128")
    add("--shape", action="append", default=[], type=shape, help="as in x=1x3x48x192")
    add("--seconds", default=1, type=float, help="for each contender on each model (default: 1)")
    add("--least", action="store_true", help="report least times, not medians: for a busy machine")
    add("--chart", type=Path, help="write the chart to this SVG file too")
    arguments = parser.parse_args()
    arguments.models = [model for found in arguments.models for model in found]
    return arguments


def plan(chosen: list[str | Path], keys: list[str] | None) -> dict[str | Path, list[str]]:
    """Return each model's rows. A known model is in its own, and a file in all that are asked."""
    own = {name: [key for key in keys or GOALS if name in GOALS[key].models] for name in KNOWN}
    if not chosen:
        return {name: found for name, found in own.items() if found}
    return {model: own.get(str(model)) or keys or ["float"] for model in chosen}


def measure_model(
    model: str | Path, contenders: list[Contender], arguments: argparse.Namespace
) -> Result:
    statistic = min if arguments.least else statistics.median
    with tempfile.TemporaryDirectory() as folder:
        try:
            path = model if isinstance(model, Path) else locate(model)
            workload = Workload(path, Path(folder), dict(arguments.dim), dict(arguments.shape))
            return measure(workload, contenders, arguments.seconds, statistic)
        except Exception as error:  # a model that onnx or ONNX Runtime refuses costs only itself
            return Result(failures={KILN: f"was not tried: {error}"})


def print_chart(results: Results, peak: float, path: Path | None) -> None:
    shares = {
        model: {
            name: result.operations / result.seconds[name] / peak
            for name in (KILN, ONNXRUNTIME, OPENVINO, IREE, TVM)
            if name in result.seconds
        }
        for model, result in results.items()
        if KILN in result.seconds and model not in INT8 + SMALL
    }
    if shares:
        title = f"Share of one core's measured peak, {peak / 1e9:.0f} GFLOP/s"
        print(f"\n{title}:\n\n{text_chart(shares)}")
        if path:
            path.write_text(svg_chart(shares, title))


def main() -> int:
    arguments = parse_arguments()
    planned = plan(arguments.models, arguments.rows)
    goals = {key: GOALS[key] for key in GOALS if any(key in keys for keys in planned.values())}
    contenders = all_contenders(Build.from_environment(), ["--target", arguments.target])
    results, peak = {}, measure_peak()
    for model, keys in planned.items():
        name = Path(model).stem if Path(model).stem not in results else str(model)
        print(f"measuring {name}", file=sys.stderr)
        wanted = {each for key in keys for each in GOALS[key].contenders} - set(arguments.without)
        results[name] = measure_model(model, [c for c in contenders if c.name in wanted], arguments)

    tried = {name for result in results.values() for name in (*result.seconds, *result.failures)}
    peers = {c.package: c.version for c in contenders if c.package and c.name in tried}
    versions = "".join(f", {package} {version}" for package, version in peers.items())
    print(f"{cpu_name()}, target {arguments.target}{versions}.")
    if any(result.seconds for result in results.values()):
        print("\n" + times_table(results, [contender.name for contender in contenders]))
        print("\n" + costs_table(results))
        print("\n" + ratios_table(results, goals))
    print_chart(results, max(peak, measure_peak()), arguments.chart)
    if any(isinstance(model, str) for model in planned):
        print("\n" + goals_table(results, goals))
    failures = [(m, c, why) for m, result in results.items() for c, why in result.failures.items()]
    for model, contender, why in failures:
        print(f"\n{model}: {contender} {why}")
    return int(any(contender not in (OPENVINO, IREE, TVM) for _, contender, _ in failures))


if __name__ == "__main__":
    sys.exit(main())

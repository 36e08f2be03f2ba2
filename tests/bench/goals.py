"""The rows of the benchmark's verdict: what each compares, and the figure that it must reach."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bench.contenders import (
    DYNAMIC,
    GENERIC,
    IREE,
    KILN,
    KILN_TWO,
    ONNXRUNTIME,
    ONNXRUNTIME_TWO,
    OPENVINO,
    TVM,
)
from bench.measure import Result
from bench.workloads import FLOAT, INT8, OUTSIDE, SMALL, UNFUSED_PEAKS

_PEERS = (ONNXRUNTIME, OPENVINO, IREE, TVM)


@dataclass(frozen=True)
class Goal:
    title: str
    against: str
    models: tuple[str, ...]
    contenders: tuple[str, ...]
    ratio: Callable[[str, Result], float]  # raises KeyError if a figure is missing
    least_mean: float | None = None
    least: float | None = None  # for each model
    most: float | None = None

    def ratios(self, results: Mapping[str, Result]) -> dict[str, float]:
        """Return the ratio of each measured model that has one."""
        ratios = {}
        for name, result in results.items():
            try:
                ratios[name] = self.ratio(name, result)
            except KeyError:
                continue
        return ratios

    def holds(self, ratios: list[float]) -> bool:
        return (
            (self.least_mean is None or statistics.geometric_mean(ratios) >= self.least_mean)
            and (self.least is None or min(ratios) >= self.least)
            and (self.most is None or max(ratios) <= self.most)
        )


def _race(
    title: str,
    models: tuple[str, ...],
    least_mean: float,
    least: float | None = None,
    between: tuple[str, str] = (KILN, ONNXRUNTIME),
) -> Goal:
    def ratio(_: str, result: Result) -> float:
        return result.seconds[between[1]] / result.seconds[between[0]]

    return Goal(title, between[1], models, between, ratio, least_mean, least)


def _against_fastest(_: str, result: Result) -> float:
    others = (result.seconds[peer] for peer in _PEERS if peer in result.seconds)
    return min([result.seconds[ONNXRUNTIME], *others]) / result.seconds[KILN]


def _compile(_: str, result: Result) -> float:
    return result.figures[IREE]["compile"] / result.figures[KILN]["compile"]


def _workspace(name: str, result: Result) -> float:
    return result.figures[KILN]["workspace"] / UNFUSED_PEAKS[name]


def _memory(_: str, result: Result) -> float:
    return result.figures[KILN]["memory"] / result.figures[KILN]["memory limit"]


_ALLOWANCE = "model + 2 artifacts + 100 MB"

GOALS = {
    "float": _race("Float suite, one thread", FLOAT, 1.2, least=1.0),
    "peers": Goal(
        "Float suite, one thread",
        "the fastest peer",
        FLOAT,
        (KILN, *_PEERS),
        _against_fastest,
        1.05,
    ),
    "threads": _race("Float suite, two threads", FLOAT, 1.1, between=(KILN_TWO, ONNXRUNTIME_TWO)),
    "int8": _race("Int8 suite", INT8, 1.0),
    "small": _race("Small models", SMALL, 1.5),
    "outside": _race("Architectures outside the suite", OUTSIDE, 1.0, least=0.7),
    "dynamic": _race("minilm with seq=1..512", ("minilm",), 0.9, between=(DYNAMIC, KILN)),
    "generic": _race("Generic C", ("resnet18", "mobilenetv2"), 0.3, between=(GENERIC, ONNXRUNTIME)),
    "compile": Goal("Cold compile", "iree-compile", FLOAT, (KILN, IREE), _compile, 4, least=4),
    "workspace": Goal("Workspace", "the unfused peak", FLOAT, (KILN,), _workspace, most=0.9),
    "memory": Goal("The daemon's peak memory", _ALLOWANCE, FLOAT + INT8, (KILN,), _memory, most=1),
}

"""Profiles a model by running two instrumented builds of it."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

import numpy as np

from kiln import _native
from kiln._analysis import Analysis, fetch, listed, report_of
from kiln._arrays import Array
from kiln._compile import compile
from kiln._driver import Driver
from kiln._errors import UsageError
from kiln._model import Inputs, Model, TensorSpec
from kiln._native import StrPath
from kiln._report import Report
from kiln._request import Options, Request, Source

_MIN_TIMED_RUNS = 5


def profile(
    model: Source,
    *samples: Inputs,
    analyses: str | Analysis | Iterable[str | Analysis] = (),
    seconds: float = 1.0,
    runs: int | None = None,
    values: bool = True,
    threads: int = 1,
    driver: Driver | StrPath | None = None,
    **options: Unpack[Options],
) -> Report:
    """Run the model here, and return each kernel's time and each value's observed range.

    A sample is one array, or a list or mapping of all the inputs; with none, one is made up. Times
    are of the first sample, over `seconds` or exactly `runs` runs. Ranges cover every sample, and
    `values=False` leaves them out. An analysis in Python may need "profile".
    """
    if not 0 <= seconds < math.inf or (runs is not None and runs < 1):
        raise UsageError("seconds must be a finite time, and runs at least 1")
    asked = (*listed(analyses), "steps", "profile")
    report = fetch(Request(model, options), asked, made_here=["profile"])

    def build(probe: str) -> Model:
        probed = options.copy()
        probed["options"] = {**(options.get("options") or {}), "probe": probe}
        return compile(model, **probed).load(threads=threads, driver=driver)

    timed = build("steps")
    samples = samples or (list(map(_make_up, timed.inputs)),)
    length = (runs, 0) if runs else (_MIN_TIMED_RUNS, round(1000 * seconds))
    _measure(partial(_native.profile_steps.raw, report), timed, samples[:1], *length)
    if values:
        _measure(partial(_native.profile_values.raw, report), build("values"), samples)
    return report_of(asked, report)


def _measure(function: Any, model: Model, samples: Iterable[Inputs], *rest: int) -> None:
    session = model._take_session()
    for sample in samples:
        session.call(function, model._gather(sample), *rest)


def _make_up(spec: TensorSpec) -> Array:
    """As `kiln bench` does: floats from -1 to 1, and 0 or 1 for other types."""
    generator = np.random.default_rng(0)
    if spec.dtype.kind == "f":
        return generator.uniform(-1, 1, spec.max_shape).astype(spec.dtype)
    return generator.integers(0, 2, spec.max_shape).astype(spec.dtype)

"""Checks the contenders' answers, and then times them in turns."""

import statistics
import time
from collections.abc import Sequence

from bench.contenders import Contender, Runner, Workload
from harness.reference import assert_close, bound_for, run_onnxruntime

_TURN_SECONDS = 0.05
_FEWEST_ROUNDS = 10


def measure(workload: Workload, contenders: Sequence[Contender], seconds: float) -> list[float]:
    """Return each contender's median time for a run, in milliseconds."""
    runners = [contender.prepare(workload) for contender in contenders]
    expected = run_onnxruntime(workload.model, workload.inputs)
    for contender, runner in zip(contenders, runners, strict=True):
        runner.run()
        try:
            assert_close(runner.outputs, expected, bound_for(workload.model))
        except AssertionError as error:
            raise AssertionError(f"{contender.name} gives a wrong answer: {error}") from None
    return [1000 * statistics.median(times) for times in _interleave(runners, seconds)]


def _interleave(runners: Sequence[Runner], seconds: float) -> list[list[float]]:
    """Short turns spread a noisy neighbour or a change of clock speed over all the runners."""
    samples: list[list[float]] = [[] for _ in runners]
    deadline = time.perf_counter() + seconds
    rounds = 0
    while rounds < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        for runner, times in zip(runners, samples, strict=True):
            times += _take_turn(runner)
        rounds += 1
    return samples


def _take_turn(runner: Runner) -> list[float]:
    runner.run()  # untimed: it takes the caches back from the previous runner
    times: list[float] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < deadline or not times:
        runner.run()
        times.append(time.perf_counter() - start)
    return times

"""Checks the contenders' answers, and then times them in turns."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.contenders import Contender
from bench.runner import Runner
from bench.workloads import Workload

_TURN_SECONDS = 0.05
_SAMPLE_SECONDS = 0.001  # shorter runs are timed in batches, which hides the call from Python
_FEWEST_ROUNDS = 7
# A contender that is this many times slower than the fastest, and takes this long, is timed once.
_OUTPACED_RATIO, _OUTPACED_SECONDS = 5, 0.5

Statistic = Callable[[list[float]], float]


@dataclass
class Result:
    """What was learned of one model. The dictionaries go by contender."""

    operations: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def measure(
    workload: Workload, contenders: Sequence[Contender], seconds: float, statistic: Statistic
) -> Result:
    """Spend about `seconds` on each contender that gives the right answer."""
    result, runners = Result(workload.reference.operations), {}
    for contender in contenders:
        stage = "failed"
        try:
            runner = contender.prepare(workload)
            runner.repeat(1)
            stage = "gives a wrong answer"
            workload.check(runner.outputs(), is_peer=contender.package is not None)
        except Exception as error:  # each peer has exceptions of its own
            result.failures[contender.name] = f"{stage}: {' '.join(str(error).split())[:300]}"
        else:
            runners[contender.name] = runner
            result.figures[contender.name] = runner.figures
    samples = _interleave(runners, seconds * len(runners))
    result.seconds = {name: statistic(times) for name, times in samples.items()}
    return result


def _interleave(runners: Mapping[str, Runner], seconds: float) -> dict[str, list[float]]:
    """Short turns spread a noisy neighbour or a change of clock speed over all the runners."""
    first = {name: _time(runner, 1) for name, runner in runners.items()}
    limit = max(_OUTPACED_SECONDS, _OUTPACED_RATIO * min(first.values(), default=0))
    samples = {name: [first[name]] if first[name] > limit else [] for name in runners}
    racing = [name for name in runners if not samples[name]]
    deadline, rounds = time.perf_counter() + seconds, 0
    while racing and (rounds < _FEWEST_ROUNDS or time.perf_counter() < deadline):
        for name in racing:
            samples[name] += _take_turn(runners[name])
        rounds += 1
    return samples


def _time(runner: Runner, count: int) -> float:
    start = time.perf_counter()
    runner.repeat(count)
    return (time.perf_counter() - start) / count


def _take_turn(runner: Runner) -> list[float]:
    batch = math.ceil(_SAMPLE_SECONDS / _time(runner, 1))  # this run also takes the caches back
    times: list[float] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while time.perf_counter() < deadline or not times:
        times.append(_time(runner, batch))
    if runner.threads > 1:
        _wait_for_spinning_threads()
    return times


def _wait_for_spinning_threads() -> None:
    """A pool's threads stay busy for a while after a run, and would slow the next contender."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return

"""What every contender makes of a workload."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.models import Tensor


@dataclass(frozen=True)
class Runner:
    """A model that is ready to run, with its inputs in place."""

    repeat: Callable[[int], object]  # runs it this many times
    outputs: Callable[[], list[Tensor]]  # of the last run
    figures: dict[str, float] = field(default_factory=dict)  # from its preparation
    threads: int = 1


def repeated(run: Callable[[], object]) -> Callable[[int], None]:
    def repeat(count: int) -> None:
        for _ in range(count):
            run()

    return repeat

"""The benchmark reports only what it has checked. No test here depends on a time."""

import sys

import pytest

from bench.contenders import OnnxRuntimeContender, Runner, Workload
from bench.measure import measure
from bench.report import format_table
from harness.build import SOURCE_ROOT, execute
from harness.models import random_inputs

EXAMPLE = SOURCE_ROOT / "deploy/examples/strokes.onnx"


def test_table_gives_ratios_and_their_geometric_mean():
    assert format_table(["kiln", "peer"], {"a": [1, 8], "b": [4, 2]}).splitlines()[2:] == [
        "| a | 1 | 8 | 8.00 |",
        "| b | 4 | 2 | 0.50 |",
        "| Geometric mean |  |  | 2.00 |",
    ]


def test_wrong_answer_is_not_timed():
    class Idler(OnnxRuntimeContender):
        name = "idler"

        def prepare(self, workload):
            return Runner(lambda: None, super().prepare(workload).outputs)

    workload = Workload(EXAMPLE, random_inputs(EXAMPLE), {})
    with pytest.raises(AssertionError, match="idler gives a wrong answer"):
        measure(workload, [OnnxRuntimeContender(), Idler()], seconds=0)


@pytest.mark.heavy
def test_command_prints_a_row_for_each_model(build):
    env = {"KILN_BUILD": str(build.folder), "PYTHONPATH": "tests:tests/e2e"}
    arguments = ("-m", "bench", EXAMPLE.parent, "--seconds", 0)
    table = execute(sys.executable, *arguments, env=env, cwd=SOURCE_ROOT).stdout
    assert "| strokes |" in table
    assert "| Geometric mean |" in table

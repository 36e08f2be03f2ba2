"""The benchmark reports only what it has checked. No test here depends on a time."""

import sys
from xml.etree import ElementTree

import pytest

from bench.chart import svg_chart
from bench.contenders import KILN, ONNXRUNTIME, OPENVINO, Contender
from bench.goals import GOALS
from bench.measure import Result, measure
from bench.onnxruntime_runner import onnxruntime_runner
from bench.report import goals_table
from bench.runner import Runner
from bench.workloads import FLOAT, Workload
from harness.build import SOURCE_ROOT, execute
from harness.models import normal, parse

EXAMPLE = SOURCE_ROOT / "deploy/examples/strokes.onnx"


def verdict(key, times):
    results = {model: Result(seconds=each) for model, each in zip(FLOAT, times, strict=False)}
    return goals_table(results, {key: GOALS[key]}).splitlines()[2].strip("| ").split(" | ")[-2:]


def test_row_needs_its_mean_its_worst_and_all_its_models():
    fast, slow = {KILN: 1, ONNXRUNTIME: 2}, {KILN: 2, ONNXRUNTIME: 1}
    assert verdict("float", [fast] * 7) == ["2.00, worst 2.00 (resnet18)", "yes"]
    assert verdict("float", [fast] * 6 + [slow]) == ["1.64, worst 0.50 (distilgpt2)", "no"]
    assert verdict("float", [{KILN: 1, ONNXRUNTIME: 1.1}] * 7)[1] == "no"
    assert verdict("float", [fast] * 6 + [{}])[1] == "incomplete: yes for 6 of 7 models"
    assert verdict("peers", [fast | {OPENVINO: 1}] * 7) == ["1.00", "no"]


def test_wrong_answer_is_not_timed(tmp_path):
    def idle(workload):
        return Runner(lambda count: None, onnxruntime_runner(workload).outputs)

    contenders = [Contender("honest", onnxruntime_runner), Contender("idler", idle)]
    result = measure(Workload(EXAMPLE, tmp_path, {}, {}), contenders, 0, min)
    assert list(result.seconds) == ["honest"]
    assert result.failures["idler"].startswith("gives a wrong answer")


def test_operations_are_counted_at_the_chosen_sizes(kiln, tmp_path):
    graph = (
        "(float[n,4,6,6] x) => (float[n,8,4,5] y) { c = Conv<group = 2>(x, w) y = MatMul(c, v) }"
    )
    model = kiln.save(parse(graph, w=normal(8, 2, 3, 3), v=normal(4, 5)))
    workload = Workload(model, tmp_path, {"n": 3}, {})
    assert workload.reference.operations == 2 * 3 * 8 * 4 * (4 * 18 + 5 * 4)


def test_chart_keeps_names_as_text():
    chart = ElementTree.fromstring(svg_chart({"<a&b>": {KILN: 1.3}}, "title"))
    assert {"<a&b>", "130%"} <= {element.text for element in chart}


@pytest.mark.heavy
def test_command_prints_a_row_for_each_model(build, tmp_path):
    env = {"KILN_BUILD": str(build.folder), "PYTHONPATH": "tests:tests/e2e:client/python"}
    flags = ("--rows", "threads,generic,float", "--seconds", 0, "--chart", tmp_path / "chart.svg")
    command = (sys.executable, "-m", "bench", EXAMPLE.parent, *flags)
    report = execute(*command, env=env, cwd=SOURCE_ROOT).stdout
    assert (
        "| Ratio | float | threads | generic |\n| --- | ---: | ---: | ---: |\n| strokes |" in report
    )
    assert "strokes" in (tmp_path / "chart.svg").read_text()

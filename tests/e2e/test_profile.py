"""`kiln profile`. What it says of times is only checked for being consistent."""

import io
import json
from itertools import pairwise

import numpy as np
import pytest

from harness.models import normal, parse
from harness.reports import analyze, branching_loop, by, named, profile, rows_of


def layers(middle=None):
    graph = """(float[n,8] x) => (float[n,8] y) {
        first = MatMul(x, u)  active = Relu(first)  second = MatMul(active, v)
        soft = Tanh(second)  third = MatMul(soft, u)  y = Identity(third) }"""
    return named(parse(graph, u=normal(8, 8), v=normal(8, 8, seed=1) if middle is None else middle))


BOUND = "--dim=n=1..64"


def test_each_value_has_its_least_and_greatest_element(kiln):
    x = normal(5, 8)
    expected = {"x": x, "first": x @ normal(8, 8)}
    expected["active"] = expected["first"].clip(min=0)
    expected["second"] = expected["active"] @ normal(8, 8, seed=1)
    expected["soft"] = np.tanh(expected["second"])
    expected["y"] = expected["third"] = expected["soft"] @ normal(8, 8)
    rows = by("value_name", profile(kiln, layers(), {"x": x}, BOUND))
    assert set(rows) == set(expected)
    for name, values in expected.items():
        seen = [rows[name][column] for column in ("min", "max", "nans")]
        assert seen == pytest.approx([values.min(), values.max(), 0], abs=1e-4)
    assert not any(row["first_nan"] for row in rows.values())


def test_a_nan_in_a_middle_layer_is_found(kiln):
    weights = normal(8, 8, seed=1)
    weights[3, 2] = np.nan
    model = kiln.save(layers(weights))
    result = kiln("profile", model, BOUND, "--runs", "1", "--format", "jsonl")
    assert "the first NaN is in the output 'second' of node 2 'second' (MatMul)" in result.stderr
    rows = by("value_name", [json.loads(line) for line in io.StringIO(result.stdout)])
    assert [name for name, row in rows.items() if row["first_nan"]] == ["second"]
    assert [rows[name]["nans"] for name in ("active", "second", "y")] == [0, 64, 64 * 8]
    assert rows["second"]["min"] < rows["second"]["max"] and rows["y"]["min"] is None


def test_rates_are_for_the_sizes_that_ran(kiln):
    steps = profile(kiln, layers(), {"x": normal(5, 8)}, BOUND, "--table", "steps")
    assert sum(step["macs"] for step in steps) == 3 * 64 * 8 * 8
    flops = sum((step["gflops"] or 0) * step["time_ms"] * 1e6 for step in steps)
    slack = sum(0.001 * step["time_ms"] * 1e6 for step in steps)  # rates have three decimals
    assert flops == pytest.approx(2 * 3 * 5 * 8 * 8, abs=slack)
    assert sum(step["percent"] or 0 for step in steps) == pytest.approx(100, abs=0.01)


def test_the_timed_build_has_the_kernels_of_the_real_artifact(start_daemon, connect):
    kiln = connect(start_daemon())
    compiled = kiln.compile(layers(), BOUND).report["kernels_compiled"]
    rows = profile(kiln, layers(), {"x": normal(5, 8)}, BOUND, "--no-values", "--analysis", "cost")
    counters = kiln.stats()
    assert (counters["compiles"], counters["kernels_compiled"]) == (2, compiled)
    assert sum(row["percent"] or 0 for row in rows) == pytest.approx(100, abs=0.01)
    assert [row["macs"] for row in rows] == [
        r["macs"] for r in analyze(kiln, layers(), "cost", BOUND)
    ]


@pytest.mark.parametrize(("trips", "condition"), [(3, True), (20, False), (0, True)])
def test_branches_and_trips_are_counted(kiln, trips, condition):
    inputs = {"x": normal(2, 3), "n": np.array(trips), "c": np.array(condition)}
    rows = by("name", profile(kiln, branching_loop(), inputs))
    done = min(trips, 7)
    assert rows["y"]["trips"] == done
    counts = [done, 0] if condition else [0, done]
    assert [rows["r"]["then_count"], rows["r"]["else_count"]] == counts
    assert [rows["product"]["runs"], rows["other"]["runs"]] == counts
    assert (rows["product"]["min"] is None) == (counts[0] == 0)


def test_the_trace_has_an_event_for_each_step_that_ran(kiln):
    files = kiln.save_inputs({"x": normal(2, 3), "n": np.array(3), "c": np.array(True)})
    command = ("profile", kiln.save(branching_loop()), *files, "--runs", "2")
    events = json.loads(kiln(*command, "--format", "trace").stdout)["traceEvents"]
    assert len(events) == sum(step["runs"] for step in rows_of(kiln, *command, "--table", "steps"))
    products = [event for event in events if "MatMul" in event["name"] and event["args"]["macs"]]
    assert [event["args"]["name"] for event in products] == ["product"] * 3
    for event, following in pairwise(events):
        assert event["ph"] == "X" and event["ts"] + event["dur"] == pytest.approx(following["ts"])


def test_a_terminal_shows_the_progress_of_the_analysis_alone(kiln):
    shown = kiln.on_terminal("profile", kiln.save(layers()), BOUND, "--runs=1", "-o", "out.csv")
    assert shown.count("hash") == 1 and shown.endswith("\r\x1b[K")


def test_what_cannot_be_profiled_is_refused(kiln, tmp_path):
    model, temporary = kiln.save(layers()), tmp_path / "temporary"
    temporary.mkdir()
    wrong = kiln.save_inputs({"x": normal(5, 9)})
    result = kiln("profile", model, *wrong, BOUND, status=1, env={"TMPDIR": str(temporary)})
    assert "input 'x'" in result.stderr and result.stdout == ""
    assert not any(temporary.iterdir())
    foreign = kiln("profile", model, BOUND, "--target", "cortex-m4", status=1)
    assert "cortex-m4" in foreign.stderr
    several = kiln("profile", model, BOUND, "--target", "x86-64-v3,x86-64", status=1)
    assert "a profile is of one target" in several.stderr

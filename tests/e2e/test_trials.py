"""Short runs of the daemon's long trials, which are in tests/farm."""

import pytest

from farm import crashes, hits, limits, soak
from harness.daemon import Daemon
from harness.rpc import Rpc

pytestmark = pytest.mark.threads


def test_a_few_crashes(build, tmp_path):
    findings = crashes.run(build, tmp_path, rounds=4, seed=1)
    with Daemon(build.kilnd, tmp_path) as daemon:
        assert Rpc(daemon).stats()["cache_artifacts"] >= findings.artifacts


def test_a_short_soak(build, tmp_path):
    findings = soak.run(build, tmp_path, connections=100, rounds=25, period=0)
    assert len(findings.actions) >= 6
    assert findings.stats["hits"] >= findings.actions["hit"] - soak.CALLS_AT_ONCE


@pytest.mark.heavy
def test_the_default_limits_refuse_in_little_memory(build, tmp_path):
    refusals = list(limits.run(build, tmp_path))
    assert len(refusals) == 7
    assert all(each.peak_bytes < 2 * each.input_bytes + (128 << 20) for each in refusals)


@pytest.mark.heavy
def test_the_hit_benchmark_runs(build, tmp_path):
    if not all(map(hits.find_program, ("ccache", "h2load", "nghttpd"))):
        pytest.skip("the benchmark needs ccache, h2load and nghttpd")
    scale = hits.Scale(processes=2, large_bytes=10**6, large_runs=1, hits=40, entries=1000, turns=1)
    rows = list(hits.run(build, tmp_path, scale, list(hits.MEASURES)))
    assert len(rows) == 5
    assert all(row.kiln > 0 and row.peer > 0 for row in rows)

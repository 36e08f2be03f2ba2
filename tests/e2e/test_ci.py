"""kiln on throwaway runners: the archived cache, the GitHub action, and a server that fails."""

import json
import os
import re

import onnx
import pytest

from harness.build import SOURCE_ROOT, execute
from harness.models import normal, parse, random_inputs
from harness.reference import assert_close, run_onnxruntime

ACTION = SOURCE_ROOT / "deploy/github-action/run.sh"


def trained(seed):
    graph = """(float[2,16] x) => (float[2,8] y) {
        h = MatMul(x, a) r = Relu(h) s = MatMul(r, b) y = Softmax(s) }"""
    return parse(graph, a=normal(16, 32, seed=seed), b=normal(32, 8, seed=seed))


class Runners:
    """Runs each job in a clean home folder, with nothing but the archive from the job before."""

    def __init__(self, program, folder):
        self.program, self.folder, self.count = program, folder, 0

    def job(self, model, keep="all", then="", status=0, **variables):
        """Return the compiles' reports, and the row of the job's summary."""
        self.count += 1
        self.home = home = self.folder / f"home-{self.count}"
        archive, cache = self.folder / "cache.tar", home / ".cache/kiln"
        home.mkdir()
        if archive.exists():
            execute("tar", "-xf", archive, "-C", home)
        onnx.save(model, home / "m.onnx")
        (home / "output").touch()
        env = {
            "PATH": f"{self.program.parent}:{os.environ['PATH']}",
            "HOME": str(home),
            "KILN_CACHE_DIR": str(cache),
            "GITHUB_OUTPUT": str(home / "output"),
            "GITHUB_STEP_SUMMARY": str(home / "summary"),
            "INPUT_KEEP": keep,
            "INPUT_RUN": "kiln compile m.onnx -o m.so --json\n"
            f"kiln compile m.onnx -o m.a --emit a --json\n{then}",
            **variables,
        }
        self.result = execute(ACTION, cwd=home, env=env, status=status)
        if (home / "output").read_text() == "save=true\n":
            assert not [*cache.glob("cache.db-*"), *cache.rglob("*.sock")]
            assert not execute("tar", "-cf", archive, "-C", home, ".cache").stderr
        row = (home / "summary").read_text().splitlines()[-1]
        reports = [json.loads(line) for line in self.result.stdout.splitlines() if line[0] == "{"]
        return reports, [cell.strip() for cell in row.split("|")[1:-1]]


@pytest.fixture
def runners(build, tmp_path):
    return Runners(build.kiln, tmp_path)


def answers(reports):
    return [report["cache"] for report in reports]


def test_the_archive_makes_the_next_job_all_hits(runners):
    first, row = runners.job(trained(1), then="exit 7", status=7)
    assert answers(first) == ["miss", "miss"]
    assert row[:4] == ["2", "0", "0.0 s", str(sum(each["kernels_compiled"] for each in first))]
    second, row = runners.job(trained(1))
    assert answers(second) == ["hit", "hit"]
    assert [each["uploaded_bytes"] for each in second] == [0, 0]
    saved = sum(max(each["compile_ms"] - each["elapsed_ms"], 0) for each in second)
    assert row == ["2", "2", f"{saved / 1000:.1f} s", "0", "0"]


def test_kernels_alone_serve_a_retrained_model(runners, kiln):
    first, _ = runners.job(trained(1), keep="kernels")
    assert first[0]["kernels_compiled"] > 0
    model = trained(2)
    second, _ = runners.job(model, then="kiln stats --json")
    *compiles, stats = second
    assert answers(compiles) == ["miss", "miss"]
    assert (stats["kernels_compiled"], stats["cache_artifacts"]) == (0, 2)
    inputs = random_inputs(model)
    assert_close(kiln.run(runners.home / "m.so", inputs), run_onnxruntime(model, inputs))


def test_a_dead_server_costs_a_local_compile(runners):
    dead = f"unix:{runners.folder}/none"
    reports, _ = runners.job(trained(1), keep="nothing", KILN_SERVER=dead, INPUT_SERVER="")
    assert answers(reports) == ["miss", "miss"]
    assert runners.result.stderr.count("warning: compiling locally") == 2
    assert runners.job(trained(1), KILN_SERVER=dead, KILN_FALLBACK="none", status=3)[0] == []


def test_an_untrusted_branch_reads_the_server_and_adds_nothing(runners, start_daemon, connect):
    writer, reader = "w" * 16, "r" * 16
    tokens = runners.folder / "tokens"
    tokens.write_text(f"main team compile token:{writer}\nfork team read token:{reader}\n")
    server = start_daemon("--tokens", tokens)

    def job(seed, token):
        variables = {"INPUT_SERVER": server.address, "INPUT_TOKEN": token, "KILN_TOKEN": "other"}
        return answers(runners.job(trained(seed), keep="nothing", **variables)[0])

    assert job(1, writer) == ["miss", "miss"]
    assert job(1, reader) == ["hit", "hit"]
    assert job(2, reader) == ["miss", "miss"]
    assert "only the right 'read'" in runners.result.stderr
    assert "error" not in runners.result.stderr
    stats = connect(server).stats(env={"KILN_TOKEN": reader})
    assert stats["cache_artifacts"] == 2


def test_a_matrix_value_makes_a_valid_cache_key(build, tmp_path):
    step = re.search(r"run: \|\n((?: {8}.*\n)+)", ACTION.with_name("action.yml").read_text())[1]
    env = {"PATH": f"{build.kiln.parent}:{os.environ['PATH']}", "GITHUB_OUTPUT": "output"}
    env |= {"RUNNER_ARCH": "X64", "GITHUB_JOB": "build", "INPUT_KEY": "x86-64,aarch64\nsave=true"}
    execute("bash", "-ec", step, env=env, cwd=tmp_path)
    written = (tmp_path / "output").read_text()
    assert re.fullmatch(r"prefix=kiln-[\d.]+-X64-build-x86-64_aarch64_save=true-run-\n", written)

"""A short run of each parser's fuzzer, on inputs that only its seeds decide."""

import pytest

from fuzz.parsers.seeds import FUZZERS
from harness.build import execute


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer_finds_nothing(build, tmp_path, name):
    """After a finding, its input is the file last-input in the test's folder."""
    fuzzer = FUZZERS[name]
    seeds = fuzzer.write_seeds(tmp_path)
    mutations = 5000 if fuzzer.program == "fuzz-compiler" else 20_000
    result = execute(build.program(fuzzer.program), mutations, *seeds, cwd=tmp_path)
    assert int(result.stdout.split()[0]) >= fuzzer.valid_share * len(seeds), "the seeds are stale"

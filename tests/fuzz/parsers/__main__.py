"""Run the parsers' fuzzers under libFuzzer, and exit with 1 if any has a finding."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.parsers.seeds import FUZZERS
from harness.build import Build

# The compiler's own limit is far lower. The rest is for the sanitizer, and the corpus.
_LIMITS = ("-timeout=30", "-rss_limit_mb=3000", "-malloc_limit_mb=256", "-max_len=20000")


def fuzz(build: Build, name: str, folder: Path, seconds: int) -> bool:
    """The corpus stays in the folder, so that the next run goes on from it."""
    corpus, log = folder / name, folder / f"{name}.log"
    FUZZERS[name].write_seeds(corpus)
    flags = (f"-max_total_time={seconds}", f"-artifact_prefix={folder}/{name}-", *_LIMITS)
    with log.open("wb") as output:
        command = [str(build.program(FUZZERS[name].program)), str(corpus), *flags]
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    runs, edges = (re.findall(r"^#(\d+)\s.*cov: (\d+)", text, re.MULTILINE) or [(0, 0)])[-1]
    outcome = f"a finding, described in {log}" if status else "no finding"
    minutes = (usage.ru_utime + usage.ru_stime) / 60
    print(f"{name}: {minutes:.1f} CPU minutes, {runs} inputs, {edges} edges, {outcome}", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/fuzz/parsers/run.sh", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpora, logs and findings")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FUZZERS)}; by default all")
    parser.add_argument("--seconds", type=int, default=1200, help="for each fuzzer")
    parser.add_argument("--jobs", type=int, default=1, help="how many run at once")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(FUZZERS):
        parser.error(f"there is no fuzzer '{min(unknown)}'")
    build = Build.from_environment()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = [
            pool.submit(fuzz, build, name, arguments.folder, arguments.seconds)
            for name in arguments.names or FUZZERS
        ]
    sys.exit(0 if all(run.result() for run in runs) else 1)


if __name__ == "__main__":
    main()

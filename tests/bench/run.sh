#!/bin/bash
# Benchmarks kiln beside the newest release of each peer, in a Python environment of their own.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

prepare_python bench-venv requirements-bench.txt
pip=("$work/bench-venv/bin/pip" install --quiet --upgrade)
"${pip[@]}" --requirement "$root/tests/requirements-bench.txt" >&2
"${pip[@]}" apache-tvm >&2 || echo "TVM has no release for this machine, and is left out" >&2
run_in bench-venv bench --chart "$work/bench.svg" "$@"

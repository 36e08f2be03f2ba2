#!/bin/bash
# Runs the node tests of the newest onnx release, from a Python environment of its own.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

prepare_python newest-venv requirements-newest.txt
"$work/newest-venv/bin/pip" install --quiet --upgrade onnx >&2
run_in newest-venv suite.newest_onnx "$@"

#!/bin/bash
# Checks libraries against PyTorch's exporters and ONNX Script, in the speed suite's environment.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

prepare_python suite-venv requirements-suite.txt
run_in suite-venv suite.custom_operators

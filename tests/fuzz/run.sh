#!/bin/bash
# Compares kiln with ONNX Runtime on many random graphs.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

[[ $* != *--target* ]] || prepare_emulation
run_tool fuzz "$@"

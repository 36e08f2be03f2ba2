#!/bin/bash
# Checks that the kernel times of a profile add up to what `kiln bench` measures.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

run_tool bench.profiles "$@"

#!/bin/bash
# Measures how a compile grows with the number of nodes.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

run_tool bench.scaling "$@"

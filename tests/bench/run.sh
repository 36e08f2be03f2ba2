#!/bin/bash
# Benchmarks kiln beside its peers.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

run_tool bench "$@"

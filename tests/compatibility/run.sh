#!/bin/bash
# Records this build as a release that later ones must stay compatible with.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

run_tool compatibility "$@"

#!/bin/bash
# Benchmarks kiln beside its peers. It builds kiln first, unless KILN_BUILD names a build.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

prepare_python venv requirements.txt
if [[ -z ${KILN_BUILD:-} ]]; then
    prepare_build release
    export KILN_BUILD=$work/release
fi
PYTHONPATH=$root/tests:$root/tests/e2e exec "$work/venv/bin/python" -m bench "$@"

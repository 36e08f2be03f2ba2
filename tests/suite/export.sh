#!/bin/bash
# Exports the speed suite, in a Python environment of its own: PyTorch takes several gigabytes.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

if (($# == 0)) || [[ $1 == -* ]]; then
    echo "usage: tests/suite/export.sh FOLDER [NAME...]" >&2
    echo "  With no name it exports every model, and adds the int8 ones." >&2
    exit 2
fi

prepare_python suite-venv requirements-suite.txt
"$work/suite-venv/bin/python" "$root/tests/suite/export.py" "$@"
if (($# == 1)); then
    "$work/suite-venv/bin/python" "$root/tests/suite/quantize.py" "$1"
fi

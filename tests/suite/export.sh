#!/bin/bash
# Exports the speed suite, in a Python environment of its own: PyTorch takes several gigabytes.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

module=suite.export
if [[ ${1:-} == --outside ]]; then
    module=suite.outside
    shift
fi
if (($# == 0)) || [[ $1 == -* ]]; then
    echo "usage: tests/suite/export.sh [--outside] FOLDER [NAME...]" >&2
    echo "  With no name it exports every model, and adds the int8 ones." >&2
    echo "  With --outside it exports six architectures that are not in the suite instead." >&2
    exit 2
fi

prepare_python suite-venv requirements-suite.txt
PYTHONPATH=$root/tests "$work/suite-venv/bin/python" -m "$module" "$@"
if (($# == 1)) && [[ $module == suite.export ]]; then
    "$work/suite-venv/bin/python" "$root/tests/suite/quantize.py" "$1"
fi

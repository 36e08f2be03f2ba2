#!/bin/bash
# Builds the parsers' fuzzers with clang's libFuzzer and sanitizers, and runs them.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../prepare.sh"

"$root/deploy/install-deps.sh" check clang libclang-rt-dev
export KILN_BUILD=$work/fuzz
if [[ ! -f $KILN_BUILD/build.ninja ]]; then
    # The macro, which gcc defines by itself, gives each of the compiler's objects its own block.
    CC=clang meson setup "$KILN_BUILD" "$root" -Dunit_tests=enabled -Dlibfuzzer=true \
        -Doptimization=1 -Db_sanitize=address,undefined -Db_lundef=false \
        -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -gline-tables-only -D__SANITIZE_ADDRESS__' >&2
fi
meson compile -C "$KILN_BUILD" fuzzers >&2
run_tool fuzz.parsers "$@"

#!/bin/bash
# Installs what is missing, builds kiln and runs its tests.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/prepare.sh"

usage() {
    cat <<'END'
usage: tests/run.sh [STAGE...] [-- PYTEST_ARGUMENT...]

  release  every test, in the optimized build (the default)
  asan     the tests not marked `heavy`, under AddressSanitizer and UBSan
  tsan     the unit tests and those marked `threads`, under ThreadSanitizer
  lint     clang-format, clang-tidy, ruff, mypy and shellcheck
END
}

failures=()

# Notes a failure and goes on, so that one run shows them all.
check() {
    local label=$1
    shift
    printf '\n== %s\n' "$label"
    "$@" || failures+=("$label")
}

# prepare_from_conda PACKAGE[=VERSION] PROGRAM: for one that Debian 12 lacks. Without it, the tests
# that need it skip.
prepare_from_conda() {
    PATH=$PATH:$work/$2/bin
    if ! command -v "$2" >/dev/null && command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$work/$2" --channel conda-forge "$1" ||
            echo "warning: could not install $2" >&2
    fi
}

# test_build NAME MARKERS [MESON_OPTION...]
test_build() {
    local name=$1 markers=$2
    shift 2
    deploy/install-deps.sh chromium clang cmake g++ graphviz libopenblas-serial-dev make
    prepare_emulation
    deploy/install-deps.sh gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
    deploy/install-deps.sh ccache nghttp2-client openssl
    prepare_program nghttp2-server usr/sbin/nghttpd
    prepare_program nginx usr/sbin/nginx
    prepare_program prometheus usr/bin/promtool
    deploy/install-deps.sh curl liblua5.3-0 libopentracing-c-wrapper0 # HAProxy needs the libraries
    prepare_program haproxy usr/sbin/haproxy
    prepare_from_conda grpcurl grpcurl
    prepare_from_conda seaweedfs=4.18 weed
    prepare_build "$name" "$@"
    check "$name: unit tests" meson test -C "$work/$name" --print-errorlogs
    # The extra worker keeps the cores busy while a test waits out a daemon's timer.
    check "$name: end-to-end tests" env KILN_BUILD="$work/$name" "$tools/pytest" --quiet \
        --numprocesses $(($(nproc) + 1)) --dist worksteal -m "$markers" "${pytest_arguments[@]}"
}

test_sanitized_build() {
    test_build "$1" "$2" -Db_sanitize="$3" -Doptimization=1 -Ddebug=true \
        -Dc_args=-fno-sanitize-recover=all
}

# on_sources PATTERN COMMAND...: a source archive has no git to list the files.
on_sources() {
    local pattern=$1
    shift
    find . \( -path './build*' -o -path './.*' \) -prune -o -name "$pattern" -exec "$@" {} +
}

lint() {
    deploy/install-deps.sh clang-format clang-tidy shellcheck
    prepare_build release
    check clang-format on_sources '*.[ch]' clang-format --dry-run --Werror
    check "ruff check" on_sources '*.py' "$tools/ruff" check
    check "ruff format" on_sources '*.py' "$tools/ruff" format --check
    check mypy "$tools/mypy"
    check shellcheck on_sources '*.sh' shellcheck --external-sources .ci/run
    # The pattern leaves out generated files.
    check clang-tidy run-clang-tidy -quiet -p "$work/release" '^(?!.*/build-tests/)'
}

stages=()
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
    release | asan | tsan | lint) stages+=("$1") ;;
    -h | --help) usage && exit 0 ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done
pytest_arguments=("${@:2}")

cd "$root"
prepare_python venv requirements.txt
tools=$work/venv/bin

for stage in "${stages[@]:-release}"; do
    case $stage in
    release) test_build release "" ;;
    asan) test_sanitized_build asan "not heavy" address,undefined ;;
    tsan) test_sanitized_build tsan "threads and not heavy" thread ;;
    lint) lint ;;
    esac
done

if ((${#failures[@]})); then
    printf 'failed: %s\n' "${failures[@]}" >&2
    exit 1
fi
printf '\nAll passed, in %d s.\n' "$SECONDS"

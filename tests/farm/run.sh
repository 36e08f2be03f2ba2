#!/bin/bash
# Runs one of the daemon's long trials: crashes, soak, hits or limits.
set -euo pipefail
# shellcheck source=tests/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../prepare.sh"

if [[ ${1:-} == hits ]]; then
    "$root/deploy/install-deps.sh" ccache nghttp2-client openssl
    prepare_program nghttp2-server usr/sbin/nghttpd
fi
run_tool farm "$@"

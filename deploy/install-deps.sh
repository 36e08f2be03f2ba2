#!/bin/bash
# Installs the Debian packages that building kiln needs and this machine lacks.
#
#     deploy/install-deps.sh [FURTHER_PACKAGE...]
#     deploy/install-deps.sh --only PACKAGE...
set -euo pipefail

packages=(
    binutils gcc libc6-dev meson ninja-build pkgconf
    libnanopb-dev libprotobuf-dev nanopb protobuf-compiler
    libcurl4-openssl-dev libnghttp2-dev libsqlite3-dev libssl-dev libuv1-dev libxxhash-dev
    "$@"
)
[[ ${1:-} != --only ]] || packages=("${@:2}")

if ! command -v dpkg-query >/dev/null; then
    echo "warning: this is not Debian; install the equivalents of: ${packages[*]}" >&2
    exit 0
fi

missing=()
for package in "${packages[@]}"; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null || true)
    grep -qx installed <<<"$status" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "error: packages are missing, and there is no sudo to install them" >&2
        echo "  run as root: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo)
fi

echo "Installing ${missing[*]}" >&2
apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
# One dead third-party source fails the update, though Debian's own lists may have arrived.
"${apt_get[@]}" update >&2 || echo "warning: could not update every package list" >&2
"${apt_get[@]}" install --yes --no-install-recommends "${missing[@]}" >&2

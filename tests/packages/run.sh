#!/bin/bash
# Checks the Debian packages in a folder, and what else in deploy/ has a checker. It needs root, to
# install the packages in a fresh Debian 12 in ROOT, which it makes unless that exists. So it writes
# nothing in the tree.
#
#     tests/packages/run.sh PACKAGES ROOT
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

if (($# != 2)); then
    echo "usage: tests/packages/run.sh PACKAGES ROOT" >&2
    exit 2
fi
packages=$(realpath "$1")
system=$(realpath -m "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

check_action() {
    mkdir -p "$scratch"/{.git,.github/actions,.github/workflows}
    cp -r "$root/deploy/github-action" "$scratch/.github/actions/kiln"
    cp "$root/deploy/github-action/example.yml" "$scratch/.github/workflows"
    if ! command -v actionlint >/dev/null; then
        if ! command -v micromamba >/dev/null; then
            echo "error: Debian 12 has no actionlint; put it, or micromamba, on root's PATH" >&2
            exit 1
        fi
        micromamba create --quiet --yes --prefix "$scratch/tools" --channel conda-forge actionlint
    fi
    (cd "$scratch" && PATH=$PATH:$scratch/tools/bin actionlint)
}

inside() {
    chroot "$system" env -i PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive "$@"
}

install_packages() {
    [[ -d $system ]] || debootstrap --variant=minbase bookworm "$system"
    rm -rf "$system/check"
    mkdir "$system/check"
    cp "$packages"/*.deb "$system/check"
    inside apt-get update
    inside sh -c 'apt-get install -qy --no-install-recommends /check/*.deb cmake make meson'
}

check_projects() {
    cp -r "$root/deploy/examples/project" "$root/tests/packages/project.sh" "$system/check"
    /usr/bin/python3 "$system/check/project/make_models.py" "$system/check/project"
    for tool in cmake cmake-ninja meson make; do
        cp -r "$system/check/project" "$system/check/$tool"
        inside /check/project.sh "$tool" "/check/$tool" encoder.data
        echo "$tool: passed"
    done
}

"$root/deploy/install-deps.sh" --only debootstrap lintian python3-onnx systemd
check_action
lintian --allow-root --fail-on error,warning "$packages"/*.deb
install_packages
systemd-analyze verify --man=no --recursive-errors=no --root="$system" kilnd.service
inside kilnd --config /etc/kiln/kilnd.conf --check
check_projects
echo "All passed."

#!/bin/bash
# Builds the Debian packages into a folder, from a copy of the tree.
#
#     deploy/build-packages.sh FOLDER
set -euo pipefail

if (($# != 1)); then
    echo "usage: deploy/build-packages.sh FOLDER" >&2
    exit 2
fi
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
mkdir -p "$1"
output=$(realpath "$1")
"$root/deploy/install-deps.sh" build-essential debhelper

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/kiln"
cd "$root"
cp -a README.md meson.build meson_options.txt client deploy docs proto server storage tests \
    deploy/debian "$work/kiln"
cd "$work/kiln"

# The project's version stands once, in meson.build.
version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build)
cat >debian/changelog <<END
kiln ($version) unstable; urgency=medium

  * Package kiln $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
END

dpkg-buildpackage --build=binary --no-sign
mkdir -p "$output/debug"
mv ../*-dbgsym_*.deb "$output/debug" 2>/dev/null || rmdir "$output/debug" # as with nostrip
mv ../*.deb "$output"

#!/bin/bash
# Builds kiln, compiles an example model through a daemon, runs it, and compiles it again from the
# cache. Apart from missing Debian packages, all that it makes stays in build-quickstart/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build="build-quickstart"
prefix=$PWD/$build/prefix
out=$build/example

step() {
    printf '\n== %s\n' "$1"
}

show() {
    echo "\$ $*" >&2
    "$@"
}

compile_example() {
    show kiln compile deploy/examples/strokes.onnx --name strokes -o "$out/$1" --json
}

step "Build kiln"
deploy/install-deps.sh
[[ -f $build/build.ninja ]] || meson setup "$build" --prefix "$prefix" -Dunit_tests=disabled
meson install -C "$build" --quiet

rm -rf "$out"
mkdir -p "$out/again"
export PATH=$prefix/bin:$PATH
# With no server named, kiln starts a private daemon for this cache folder.
export KILN_CACHE_DIR=$PWD/$out/cache
unset KILN_SERVER
trap 'kiln stop' EXIT

step "Compile a model"
compile_example libstrokes.so

step "Link it into a program, and run that"
show cc -O2 deploy/examples/classify.c -I "$out" -L "$out" -lstrokes -o "$out/classify" \
    -Wl,-rpath,"\$ORIGIN"
show "$out/classify"

step "Compile it again, from the cache"
report=$(compile_example again/libstrokes.so)
echo "$report"
if ! grep -Eq '"cache": *"hit"' <<<"$report"; then
    echo "error: the second compile did not come from the cache" >&2
    exit 1
fi

step "Done. To use this build:"
printf 'export PATH=%q:%s\n' "$prefix/bin" "\$PATH"

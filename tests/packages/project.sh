#!/bin/bash
# Builds a copy of deploy/examples/project against the installed kiln, and checks what each later
# build does. DATA is the encoder's external data.
#
#     project.sh cmake|cmake-ninja|meson|make FOLDER DATA
set -euo pipefail
tool=$1 data=$3
cd "$2"
export KILN_JOURNAL=$PWD/journal KILN_CACHE_DIR=${KILN_CACHE_DIR:-$PWD/cache}
trap 'KILN_SERVER="" kiln stop' EXIT

app=build/app
case $tool in
cmake) cmake -B build -G 'Unix Makefiles' && build=(cmake --build build -j 2) ;;
cmake-ninja) cmake -B build -G Ninja && build=(cmake --build build -j 2) ;;
meson) meson setup build && build=(ninja -C build -j 2) ;;
make) app=./app build=(make -j 2) ;;
esac

# Files' times come from a coarse clock, and a change must be newer than all that was built.
change() {
    touch built
    until [[ $1 -nt built ]]; do touch "$1"; done
}

# expect STEP ANSWERS kept|linked SCORES, with the cache's answers in a pattern.
expect() {
    local before after=kept answers
    before=$(stat -c %y "$app" 2>/dev/null || true)
    : >"$KILN_JOURNAL"
    "${build[@]}"
    [[ $(stat -c %y "$app") == "$before" ]] || after=linked
    answers=$(sed -E 's/.*"cache": *"([a-z]+)".*/\1/' "$KILN_JOURNAL" | xargs)
    if [[ ! $answers =~ ^$2$ || $after != "$3" || $("$app") != "$4" ]]; then
        echo "error: $1 gave '$answers', $after and '$("$app")', not '$2', $3 and '$4'" >&2
        exit 1
    fi
}

# [1 2 3 4] times 0..31 as 4x8 and 0..15 as 8x2; and then with the first weight at 2.
expect "the first build" '[a-z]+ [a-z]+' linked '11760 13320'
expect "the second build" '' kept '11760 13320'
change head.onnx
expect "a touched model" hit kept '11760 13320'
expect "the build after that" '' kept '11760 13320'
printf '\0\0\0\100' | dd of="$data" conv=notrunc status=none
change "$data"
expect "new external data" '[a-z]+' linked '11760 13322'
expect "the last build" '' kept '11760 13322'

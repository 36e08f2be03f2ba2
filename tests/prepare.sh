# shellcheck shell=bash
# Makes the builds and Python environments that the test scripts share. They source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/build-tests

# prepare_python NAME REQUIREMENTS: makes $work/NAME a virtual environment with those packages.
prepare_python() {
    local venv=$work/$1 requirements=$root/tests/$2
    cmp -s "$requirements" "$venv/requirements.txt" && return
    "$root/deploy/install-deps.sh" ca-certificates python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement "$requirements" >&2
    cp "$requirements" "$venv/requirements.txt"
}

# prepare_program PACKAGE FILE: puts one program of a Debian package on PATH, for a package whose
# installation would start a server. Without it, the tests that need it skip.
prepare_program() {
    local folder=$work/programs name=${2##*/}
    PATH=$PATH:$folder
    command -v "$name" >/dev/null && return
    mkdir -p "$folder"
    (cd "$folder" && apt-get -q download "$1" >&2 &&
        dpkg-deb --fsys-tarfile "$1"_*.deb | tar -x --transform='s|.*/||' "./$2") ||
        echo "warning: could not get $name" >&2
    rm -f "$folder/$1"_*.deb
}

# prepare_emulation: installs what builds and runs programs for other CPUs.
prepare_emulation() {
    "$root/deploy/install-deps.sh" gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
}

# prepare_build NAME [MESON_OPTION...]: brings the build in $work/NAME up to date.
prepare_build() {
    local build=$work/$1
    shift
    "$root/deploy/install-deps.sh" check
    if [[ ! -f $build/build.ninja ]]; then
        meson setup "$build" "$root" -Dunit_tests=enabled -Dwerror=true "$@" >&2
    fi
    meson compile -C "$build" >&2
}

# run_in NAME MODULE [ARGUMENT...]: runs Python from tests/ in that environment, on the build in
# KILN_BUILD or a new one.
run_in() {
    local venv=$work/$1
    shift
    if [[ -z ${KILN_BUILD:-} ]]; then
        prepare_build release
        export KILN_BUILD=$work/release
    fi
    PYTHONPATH=$root/tests:$root/tests/e2e:$root/client/python exec "$venv/bin/python" -m "$@"
}

# run_tool MODULE [ARGUMENT...]: the same in the tests' own environment.
run_tool() {
    prepare_python venv requirements.txt
    run_in venv "$@"
}

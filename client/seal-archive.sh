#!/bin/sh
# Makes a static library in which only the API is global, so that neither our internal names nor
# our copy of nanopb can clash with a program's own.
#
# usage: seal-archive.sh OUTPUT OBJCOPY AR API_ARCHIVE COMPILER FURTHER_LIBRARY...
set -eu
output=$1 objcopy=$2 ar=$3 api=$4 compiler=$5
shift 5
object=${output%.a}.o

# shellcheck disable=SC2086 # the compiler may be several words, as with ccache
$compiler -r -nostdlib -o "$object" -Wl,--whole-archive "$api" -Wl,--no-whole-archive "$@"
# The generated messages of the package kiln.v1 share the API's prefix.
"$objcopy" --wildcard --keep-global-symbol='!kiln_v1_*' --keep-global-symbol='kiln_*' "$object"
rm -f "$output"
"$ar" rcsD "$output" "$object"
rm "$object"

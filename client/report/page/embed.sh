#!/bin/sh
# Prints the page as one file, in the form of a C array's initializer.
#
# usage: embed.sh HTML CSS SCRIPT...
set -eu
html=$1 css=$2
shift 2
printf '%s\n<style>\n%s\n</style>\n<script>\n%s\n</script>\n' "$(cat "$html")" "$(cat "$css")" "$(cat "$@")" |
    od -An -v -tu1 | sed -E 's/[0-9]+/&,/g'

#!/bin/bash
# The action's middle step: runs the build, writes the job's summary, and leaves the cache folder
# fit to archive. Its status is the build's.
set -euo pipefail

if [[ ! $INPUT_KEEP =~ ^(all|kernels|nothing)$ ]]; then
    echo "error: keep needs all, kernels or nothing, not '$INPUT_KEEP'" >&2
    exit 2
fi

# action.yml can't choose these: its `env` context lacks the variables of the runner's own process.
[[ -z ${INPUT_SERVER:-} ]] || export KILN_SERVER=$INPUT_SERVER
[[ -z ${INPUT_TOKEN:-} ]] || export KILN_TOKEN=$INPUT_TOKEN

summarize() {
    awk '
        function number(name) {
            match($0, "\"" name "\": *[0-9]+")
            return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 3) + 0
        }
        { compiled += number("kernels_compiled"); reused += number("kernels_reused") }
        /"cache": *"miss"/ { next }
        { hits++; gain = number("compile_ms") - number("elapsed_ms"); if (gain > 0) saved += gain }
        END {
            print "### kiln\n"
            print "| Models | Hits | Time saved by hits | Kernels compiled | Kernels reused |"
            print "|---|---|---|---|---|"
            printf "| %d | %d | %.1f s | %d | %d |\n", NR, hits, saved / 1000, compiled, reused
        }' "$1"
}

# These are about the private daemon, whatever server the build had.
put_cache_away() {
    unset KILN_SERVER
    if [[ $INPUT_KEEP == kernels && -d $KILN_CACHE_DIR ]]; then
        kiln cache clear --kind artifact || return
    fi
    kiln stop || return
    if [[ $INPUT_KEEP != nothing && -d $KILN_CACHE_DIR ]]; then
        echo save=true >>"$GITHUB_OUTPUT"
    fi
}

journal=$(mktemp)
trap 'rm -f "$journal"' EXIT
status=0
KILN_JOURNAL=$journal KILN_FALLBACK=${KILN_FALLBACK:-local} bash -eo pipefail -c "$INPUT_RUN" ||
    status=$?
summarize "$journal" >>"$GITHUB_STEP_SUMMARY"
put_cache_away || echo "warning: kiln's cache is not saved" >&2
exit "$status"

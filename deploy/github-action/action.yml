name: kiln
description: Runs a build with kiln's cache restored before it and saved after it.

inputs:
  run:
    description: The build's commands, for bash. kiln must be on the PATH.
    required: true
  keep:
    description: What to save of the cache. One of all, kernels and nothing.
    default: all
  key:
    description: Tells apart the caches of jobs in one workflow, such as those of a matrix.
    default: default
  cache-size:
    description: The cache's cap.
    default: 2G
  server:
    description: A daemon's address. What it doesn't give is compiled locally.
    default: ''
  token:
    description: The token for that daemon.
    default: ''

runs:
  using: composite
  steps:
    # Another version of kiln could use nothing in the cache, and might refuse its schema.
    - name: Name kiln's cache
      id: name
      shell: bash
      run: |
        version=$(kiln --version)
        key=${INPUT_KEY//[,[:cntrl:]]/_} # GitHub's keys have one line, and no comma
        echo "prefix=${version// /-}-$RUNNER_ARCH-$GITHUB_JOB-$key-run-" >>"$GITHUB_OUTPUT"
      env:
        INPUT_KEY: ${{ inputs.key }}

    - name: Restore kiln's cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kiln-cache
        key: ${{ steps.name.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Build
      id: build
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_KEEP: ${{ inputs.keep }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_TOKEN: ${{ inputs.token }}
        KILN_CACHE_DIR: ${{ runner.temp }}/kiln-cache
        KILN_CACHE_SIZE: ${{ inputs.cache-size }}

    - name: Save kiln's cache
      if: ${{ !cancelled() && steps.build.outputs.save == 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kiln-cache
        key: ${{ steps.name.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}

# A workflow for a project that has copied this folder to .github/actions/kiln.
name: build
on: [push, pull_request]

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # Or however you install kiln.
      - run: sudo apt-get update && sudo apt-get install --yes ./packages/*.deb
      - uses: ./.github/actions/kiln
        with:
          keep: ${{ github.event_name == 'push' && 'all' || 'nothing' }}
          run: |
            cmake -B build
            cmake --build build --parallel

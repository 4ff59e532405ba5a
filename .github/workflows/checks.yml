# The checks of .ci/run, side by side. make lint fails if the two lists differ.
name: checks
on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
permissions:
  contents: read
jobs:
  check:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests that make a network namespace, and the emulated node, need root on Debian.
    container:
      image: buildpack-deps:bookworm
      options: --privileged
    strategy:
      fail-fast: false
      matrix:
        target:
          - lint
          - test
          - test-slow
          - demo
          - test-upgrade
          - e2e-core
          - soak-short
          - test-oldest
          - test-api
          - test-alerts
          - test-latest
          - e2e-aws
          - e2e-vsphere
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests build the released commits.
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: ./.github/actions/setup
      - run: make debian-packages
      - run: make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}

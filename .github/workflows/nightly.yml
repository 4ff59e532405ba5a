# What takes too long for each change, or needs the network.
name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        version: [1.30.3, 1.31.4, 1.32.3, 1.33.4, 1.34.3, 1.35.4, 1.36.3, 1.37.2]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make test test-slow test-upgrade KUBERNETES="$VERSION_UNDER_TEST"
        env:
          VERSION_UNDER_TEST: ${{ matrix.version }}
  long:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    container:
      image: buildpack-deps:bookworm
      options: --privileged
    strategy:
      fail-fast: false
      matrix:
        target: [vulncheck, test-race, test-newest, test-outside, e2e-node, e2e-watch, test-dist, test-release, soak, test-model, fuzz]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: ./.github/actions/setup
      - run: make debian-packages
      - run: make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}

name: Set up
description: Installs Go and micromamba. The make targets fetch the rest.
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        # go.mod names the oldest Go that the libraries accept, and the action would install exactly that one. What we
        # check and release needs the newest patch, also where the runner has an older one cached.
        go-version: "1.26"
        check-latest: true
        cache-dependency-path: "**/go.sum"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none

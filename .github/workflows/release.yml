# A pushed tag is published under whichever owner hosts the repository.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  checks:
    uses: ./.github/workflows/checks.yml
  release:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make vulncheck
      - name: Log in to the registry, for ko, crane and Helm
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - name: make release
        run: |
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          make release IMAGE="$owner/topology-guard" CHARTS="$owner/charts" \
            DIST_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
        env:
          GITHUB_TOKEN: ${{ github.token }}

# make dist and make release run this, and set what it takes from the environment.
version: 2
project_name: topology-guard

snapshot:
  version_template: "{{ .Env.VERSION }}"

before:
  hooks:
    - hack/chart.sh {{ .Version }} .tools/chart "{{ .Env.IMAGE }}"

# There is one for each platform, so that PLATFORMS can leave some out.
builds:
  - &build
    id: linux-amd64
    targets: [linux_amd64_v1]
    skip: '{{ not (contains .Env.PLATFORMS "linux/amd64") }}'
    main: ./cmd/topology-guard
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/topology-guard/topology-guard/internal/service/server.Version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      # GoReleaser lists and uploads the bare binary under this name, but leaves it in a folder.
      post: cp {{ .Path }} dist/topology-guard_{{ .Version }}_{{ .Os }}_{{ .Arch }}{{ .Ext }}
  - {<<: *build, id: linux-arm64, targets: [linux_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "linux/arm64") }}'}
  - {<<: *build, id: darwin-amd64, targets: [darwin_amd64_v1], skip: '{{ not (contains .Env.PLATFORMS "darwin/amd64") }}'}
  - {<<: *build, id: darwin-arm64, targets: [darwin_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "darwin/arm64") }}'}
  - {<<: *build, id: windows-amd64, targets: [windows_amd64_v1], skip: '{{ not (contains .Env.PLATFORMS "windows/amd64") }}'}

archives:
  - id: archives
    name_template: &name "topology-guard_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    format_overrides: [{goos: windows, formats: [zip]}]
  - id: binaries
    name_template: *name
    formats: [binary]

sboms:
  - artifacts: archive
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  extra_files: [{glob: .tools/chart/*.tgz}]

krews:
  - name: topology-guard
    ids: [archives]
    url_template: "{{ .Env.DIST_URL }}/{{ .ArtifactName }}"
    short_description: Find out why a Cluster API deletion is stuck
    description: Follows a stuck Cluster API deletion down to its cause, and ends it without orphaning anything unlisted.
    # The manifest is attached to the release. It goes to no index.
    repository: {owner: none, name: none}
    skip_upload: true

# ko needs no container engine, and puts the same binary on a base that has no shell.
kos:
  - build: linux-amd64
    # This GoReleaser takes no template in the next two. hack/release.sh names the repository in KO_DOCKER_REPO.
    repositories: [registry.invalid/topology-guard]
    base_image: gcr.io/distroless/static:nonroot
    platforms: [linux/amd64, linux/arm64]
    tags: ["{{ .Version }}"]
    bare: true
    user: "65532:65532"
    creation_time: "{{ .CommitTimestamp }}"
    labels:
      org.opencontainers.image.source: "{{ .GitURL }}"
      org.opencontainers.image.revision: "{{ .FullCommit }}"
      org.opencontainers.image.version: "{{ .Version }}"

release:
  disable: '{{ not (isEnvSet "GITHUB_TOKEN") }}'
  prerelease: auto
  extra_files: [{glob: .tools/chart/*.tgz}, {glob: dist/krew/topology-guard.yaml}]

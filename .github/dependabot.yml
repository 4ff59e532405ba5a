version: 2
updates:
  - package-ecosystem: gomod
    directory: /
    schedule: {interval: weekly}
    groups:
      modules: {patterns: ["*"]}
    # Whoever imports the libraries gets at least these versions, so they rise only with Cluster API's.
    ignore:
      - {dependency-name: "k8s.io/*", update-types: ["version-update:semver-minor"]}
      - {dependency-name: sigs.k8s.io/controller-runtime, update-types: ["version-update:semver-minor"]}
  - package-ecosystem: gomod
    directories: [/hack/*]
    schedule: {interval: monthly}
    groups:
      neighbours: {patterns: ["*"]}
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/setup]
    schedule: {interval: monthly}

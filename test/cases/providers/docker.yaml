label: infrastructure-docker
objects:
  - {kind: DevMachine, orphans: [any container named after prod], lists: docker ps}

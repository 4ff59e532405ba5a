version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    testifylint:
      disable: [float-compare]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/topology-guard/topology-guard]

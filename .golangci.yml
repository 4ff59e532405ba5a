version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, lll, misspell, nilerr, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        only-the-commands-import-cli:
          files: ["**/internal/**", "**/pkg/**", "**/certs/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/topology-guard/topology-guard/internal/cli, desc: the service and the libraries import no command}
    lll: {line-length: 140, tab-width: 2}
    testifylint:
      disable: [float-compare]
  exclusions:
    rules:
      - {linters: [lll], path: '^test/|_test\.go$'} # A manifest or a row of a table reads best whole.
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/topology-guard/topology-guard]

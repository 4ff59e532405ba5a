version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        only-the-commands-import-cli:
          files: ["**/internal/**", "**/pkg/**", "**/certs/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/topology-guard/topology-guard/internal/cli, desc: the service and the libraries import no command}
    testifylint:
      disable: [float-compare]
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines: {max-len: 140, tab-len: 2, reformat-tags: false, chain-split-dots: false}
    goimports:
      local-prefixes: [github.com/topology-guard/topology-guard]

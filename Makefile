KUBERNETES ?= 1.34.3
HELM       ?= 4.2.0
LINT       := 2.12.2
VERSION    ?= $(shell sed -n 's/^appVersion: //p' charts/topology-guard/Chart.yaml)
IMAGE      ?= registry.invalid/topology-guard
# For go test, as in: make test ARGS='-run Outage -v'
ARGS       ?=

LDFLAGS := -s -w -X github.com/topology-guard/topology-guard/internal/version.Version=$(VERSION)
# Set in each recipe, since make finds a recipe's first word on its own PATH.
TOOLS := PATH="$(CURDIR)/.tools/kubernetes-$(KUBERNETES):$(CURDIR)/.tools/helm-$(HELM):$$PATH"

.PHONY: help tools build demo test
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## /{printf "  %-14s %s\n", $$1, $$2}' Makefile

tools:
	@hack/tools.sh kubernetes-$(KUBERNETES) helm-$(HELM)

build: ## Build bin/topology-guard
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/topology-guard ./cmd/webhook

demo: tools ## Watch the guard on a local control plane; KEEP=1 leaves it up
	@go build -o .tools/plain/demo ./test/demo
	@$(TOOLS) exec .tools/plain/demo $(if $(filter-out 0,$(KEEP)),-keep)

test: tools ## Run the unit and integration tests
	$(TOOLS) go test -count=1 -timeout=20m ./... $(ARGS)

KUBERNETES ?= 1.34.3
HELM       ?= 4.2.0
LINT       := 2.12.2
VERSION    ?= $(shell sed -n 's/^appVersion: //p' charts/topology-guard/Chart.yaml)
IMAGE      ?= registry.invalid/topology-guard
# For go test, as in: make test ARGS='-run Outage -v'
ARGS       ?=

LDFLAGS := -s -w -X github.com/topology-guard/topology-guard/internal/version.Version=$(VERSION)
TOOLS   := $(CURDIR)/.tools/kubernetes-$(KUBERNETES):$(CURDIR)/.tools/helm-$(HELM)

.PHONY: help tools build demo test
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## /{printf "  %-14s %s\n", $$1, $$2}' Makefile

tools:
	@hack/tools.sh kubernetes-$(KUBERNETES) helm-$(HELM)

build: ## Build bin/topology-guard
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/topology-guard ./cmd/webhook

demo: tools ## Watch the guard on a local control plane; KEEP=1 leaves it up
	@go build -o .tools/plain/demo ./test/demo
	@PATH="$(TOOLS):$$PATH" exec .tools/plain/demo $(if $(filter-out 0,$(KEEP)),-keep)

# The etcd that is fetched is too old for streaming lists, so the tests build a later one.
.tools/etcd/etcd: hack/etcd/go.mod
	go -C hack/etcd build -o $(CURDIR)/$@ go.etcd.io/etcd/server/v3

GO_TEST := PATH="$(CURDIR)/.tools/etcd:$(TOOLS):$$PATH" go test -count=1 -timeout=30m

test: tools .tools/etcd/etcd ## Run the unit and integration tests
	$(GO_TEST) -parallel=4 ./... $(ARGS)

.tools/capi/core: hack/capi/go.mod
	go -C hack/capi build -o $(CURDIR)/.tools/capi/ tool

e2e: tools .tools/capi/core ## Test with Cluster API's real manager and clusterctl
	PATH="$(CURDIR)/.tools/capi:$(TOOLS):$$PATH" go -C test/e2e test -count=1 -timeout=30m . $(ARGS)

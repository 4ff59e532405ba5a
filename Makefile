KUBERNETES ?= 1.34.3
HELM3      ?= 3.19.0
HELM4      ?= 4.2.0
HELM       ?= $(HELM4)
# The commit of the last release, against which the tests hold the API and the running parts.
RELEASED   := .tools/released/48ba08b
MATRIX     ?= 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3 1.35.4 1.36.3 1.37.2
LINT       := golangci-lint-2.12.2
FLUX       := flux-2.8.8
MOTO       := moto-5.1.22
ACTIONLINT := actionlint-1.7.12
PACKAGING  := goreleaser-2.11.2 syft-1.44.0 crane-0.21.6
VULNCHECK  := golang.org/x/vuln/cmd/govulncheck@v1.10.0
APIDIFF    := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
NEWEST     ?= sigs.k8s.io/controller-runtime@v0.25.3 $(foreach module,api apiextensions-apiserver apimachinery cli-runtime client-go,k8s.io/$(module)@v0.37.2)
TAGS       := bench,e2e,node,soak,outside,upgrade
VERSION    ?= $(shell sed -n 's/^appVersion: //p' charts/topology-guard/Chart.yaml)
PLATFORMS  ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
# Where the archives of make dist will be served, for krew's manifest.
DIST_URL   ?= https://downloads.invalid/topology-guard
PACKAGE_LIST ?= buildah prometheus qemu-system-x86 iproute2 iptables cpio kmod libseccomp2
WRITES     ?= 200000
# The slowest go first, so that no core is idle at the end.
PACKAGES   ?= $(addprefix ./test/integration/,commands stuck deletes admission) ./...
# For go test, as in: make test ARGS='-run Backfill -v'
ARGS       ?=
# These take a third of all the time, so test-slow runs them, and test and test-unit leave them out unless ARGS picks tests.
SLOW       := TestTheFiltersChangeNoOutcome TestABurstOf5000DecisionsGives5000AuditLines TestAnObjectWith20000Finalizers \
  TestNothingPassesWhileTheAPIServerRestarts TestAThousandIdentitiesAndAKindThatHangs TestFixesThatNeedTheClusterToThemselves \
  TestTenTimesTheLeaksCostAtMostFifteenTimesTheBytes TestHidingASourceNeverMakesMoreReleasable \
  TestNothingIsReleasedWhoseNextTryWouldHaveWorked TestTheSameCommandFinishesTheJobAfterEachWrite
SLOW_REGEX := '^($(subst $() ,|,$(SLOW)))$$'
SKIP        = $(if $(findstring -run,$(ARGS)),,-skip $(SLOW_REGEX))
# These wait out the default --settle, so only e2e-watch runs them.
WATCH_TESTS := ^TestTheDefaultWatch
E2E_SKIP     = $(if $(findstring -run,$(ARGS)),,-skip $(WATCH_TESTS))

export PATH := $(CURDIR)/.tools/kubernetes-$(KUBERNETES):$(CURDIR)/.tools/helm-$(HELM):$(CURDIR)/.tools/cert-manager:$(PATH)
export TOPOLOGY_GUARD_HELM3 := $(CURDIR)/.tools/helm-$(HELM3)/helm
export TOPOLOGY_GUARD_HELM4 := $(CURDIR)/.tools/helm-$(HELM4)/helm
export TOPOLOGY_GUARD_RELEASED := $(CURDIR)/$(RELEASED)
# Everything is built as the image is, so that Kubernetes' packages are compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath
BUILD   := go build -ldflags '-s -w -X github.com/topology-guard/topology-guard/internal/service/server.Version=$(VERSION)'
# Fewer collections make the linker, Helm and the tests quicker. Vetting is left to make lint.
GOGC    ?= 400
TEST     = GOGC=$(GOGC) go test -vet=off -count=1 -timeout=45m -p=3 -parallel=4
# The etcd that is fetched is too old for streaming lists, so these tests build a later one.
GO_TEST  = PATH="$(CURDIR)/.tools/etcd:$$PATH" $(TEST)

# For GoReleaser, and the scripts around it.
PACKING  = PATH="$(subst $() ,,$(PACKAGING:%=$(CURDIR)/.tools/%:))$$PATH" VERSION=$(VERSION) PLATFORMS="$(PLATFORMS)" \
  DIST_URL=$(DIST_URL) IMAGE="$(IMAGE)" CHARTS="$(CHARTS)"

.PHONY: help debian-packages tools test-tools aws-tools late-tools packaging-tools build demo image dist release clean \
  test test-slow test-unit test-upgrade test-race test-oldest test-latest test-matrix test-newest test-api test-model test-alerts test-outside \
  test-dist test-release e2e e2e-core e2e-aws e2e-vsphere e2e-watch e2e-node record reference soak soak-short fuzz bench lint vulncheck

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## /{printf "  %-16s %s\n", $$1, $$2}' Makefile

debian-packages: ## Install the programs that some tests take from Debian; needs root
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(PACKAGE_LIST)

tools:
	@hack/tools.sh kubernetes-$(KUBERNETES) helm-$(HELM)

.tools/etcd/etcd: hack/etcd/go.mod
	go -C hack/etcd build -o "$(CURDIR)/$@" go.etcd.io/etcd/server/v3

.tools/cert-manager/cert-manager: $(wildcard hack/certmanager/*)
	go -C hack/certmanager build -o "$(CURDIR)/$@" .

.tools/released/%/topology-guard:
	hack/released.sh $* $(@D)

test-tools: tools .tools/etcd/etcd .tools/cert-manager/cert-manager
	@hack/tools.sh helm-$(HELM3) helm-$(HELM4)

.tools/node/initramfs: hack/node-files.sh test/node/guest/init
	hack/node-files.sh "$(CURDIR)/.tools/node"

# Both kubeadm managers are called kubeadm, so each gets a name here.
.tools/capi/core: hack/capi/go.mod
	go -C hack/capi build -o "$(CURDIR)/$(@D)/kubeadm-control-plane" sigs.k8s.io/cluster-api/controlplane/kubeadm
	go -C hack/capi build -o "$(CURDIR)/$(@D)/kubeadm-bootstrap" sigs.k8s.io/cluster-api/bootstrap/kubeadm
	go -C hack/capi build -o "$(CURDIR)/$(@D)/" sigs.k8s.io/cluster-api/cmd/clusterctl sigs.k8s.io/cluster-api/core

# It shares only the standard library with our other builds, and it mostly waits. So it is not worth optimising.
.tools/capa/capa: hack/capa/go.mod
	go -C hack/capa build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags='-s -w' -o "$(CURDIR)/$@" tool

.tools/capv/capv: hack/capv/go.mod hack/capv/vcsim/main.go
	go -C hack/capv build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags='-s -w' -o "$(CURDIR)/$(@D)/vcsim" ./vcsim
	go -C hack/capv build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags='-s -w' -o "$(CURDIR)/$@" tool

.tools/flux-controller/kustomize-controller: hack/flux/go.mod
	go -C hack/flux build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags='-s -w' -o "$(CURDIR)/$@" tool

aws-tools: .tools/capa/capa
	@hack/tools.sh $(MOTO)

# What .ci/run needs last, and builds while its earlier tests wait.
late-tools: aws-tools .tools/capv/capv
	@hack/tools.sh kubernetes-$(lastword $(MATRIX))

packaging-tools: tools
	@hack/tools.sh $(PACKAGING)

build: ## Build bin/topology-guard
	$(BUILD) -o bin/topology-guard ./cmd/topology-guard

demo: tools ## Watch the guard on a local control plane; KEEP=1 leaves it up
	@echo "Compiling; the first time takes a few minutes."
	@go build -o .tools/plain/demo ./test/demo
	@.tools/plain/demo $(if $(filter-out 0,$(KEEP)),-keep)

test: test-tools ## Run the unit and integration tests, but for the slowest
	$(GO_TEST) -ldflags='-s -w' $(PACKAGES) $(SKIP) $(ARGS)

test-slow: test-tools ## Run the tests that test leaves out
	$(GO_TEST) -ldflags='-s -w' ./test/integration/... ./test/answers -run $(SLOW_REGEX) $(ARGS)

# Linking takes as long as these tests do, and Go skips it for a binary that is kept. Two are called audit.test, hence two folders.
test-unit: ## Run the tests that need no server
	$(TEST) -ldflags='-s -w' -o .tools/unit/internal/ ./internal/... $(SKIP) $(ARGS)
	$(TEST) -ldflags='-s -w' -o .tools/unit/ ./test/answers ./pkg/... ./test/cases ./test/reference $(SKIP) $(ARGS)

test-upgrade: test-tools $(RELEASED)/topology-guard ## Test installs, upgrades and rollbacks beside cert-manager and the last release
	$(GO_TEST) -tags=upgrade ./test/integration/upgrade $(ARGS)

test-race: test-tools $(RELEASED)/topology-guard ## Run test, test-slow and test-upgrade with the race detector in the tests and the binary
	CGO_ENABLED=1 $(GO_TEST) -race -tags=upgrade $(PACKAGES) $(ARGS)

test-oldest: ## Test admission and the chart on the oldest Kubernetes, with Helm 3
	$(MAKE) test SKIP= KUBERNETES=$(firstword $(MATRIX)) HELM=$(HELM3) PACKAGES="./test/integration/admission ./test/integration/chart"

test-latest: ## Test admission and the chart on the newest Kubernetes
	$(MAKE) test SKIP= KUBERNETES=$(lastword $(MATRIX)) PACKAGES="./test/integration/admission ./test/integration/chart"

test-matrix: ## Run test, test-slow and test-upgrade on each Kubernetes in MATRIX
	for version in $(MATRIX); do $(MAKE) test test-upgrade SKIP= KUBERNETES=$$version || exit; done

test-newest: tools .tools/etcd/etcd ## Test the libraries on the controller-runtime and k8s.io in NEWEST
	PATH="$(CURDIR)/.tools/etcd:$$PATH" hack/test-newest.sh $(NEWEST)

test-api: $(RELEASED)/topology-guard ## Compare the exported Go API with the last release's
	GOBIN="$(CURDIR)/.tools/apidiff" go install $(APIDIFF)
	hack/test-api.sh "$(CURDIR)/.tools/apidiff/apidiff" $(RELEASED)

test-alerts: tools ## Test the alerts; needs promtool
	hack/test-alerts.sh

test-outside: tools ## Test the Flux and Argo CD examples, and the fetch without micromamba
	@hack/tools.sh $(FLUX)
	PATH="$(CURDIR)/.tools/$(FLUX):$$PATH" $(TEST) -tags=outside ./test/outside $(ARGS)

image: ## Build the image for both architectures, and push it to IMAGE
	@hack/image.sh "$(IMAGE)" $(VERSION) $(IMAGE_PLATFORMS)

test-dist: dist ## Use the packages, a clone and the Go module from outside the checkout
	hack/test-dist.sh $(VERSION)

test-release: packaging-tools ## Release the last commit to a registry on loopback, and install from it
	$(PACKING) hack/test-release.sh $(VERSION)

e2e: e2e-core e2e-aws e2e-vsphere ## Test with the real Cluster API, clusterctl, kubeadm managers, Flux, and AWS and vSphere providers

e2e-core: tools .tools/capi/core .tools/flux-controller/kustomize-controller
	@hack/tools.sh helm-$(HELM3) helm-$(HELM4)
	PATH="$(CURDIR)/.tools/capi:$(CURDIR)/.tools/flux-controller:$$PATH" $(TEST) -tags=e2e ./test/e2e $(ARGS)

e2e-aws: tools .tools/capi/core aws-tools
	@hack/tools.sh helm-$(HELM3) helm-$(HELM4)
	go mod download # The test has no network.
	PATH="$(CURDIR)/.tools/capi:$(CURDIR)/.tools/capa:$(CURDIR)/.tools/$(MOTO):$$PATH" \
	  $(TEST) -tags=e2e -exec='unshare --map-root-user --net' ./test/e2e/aws $(E2E_SKIP) $(ARGS)

e2e-vsphere: tools .tools/capi/core .tools/capv/capv
	go mod download # The test has no network.
	PATH="$(CURDIR)/.tools/capi:$(CURDIR)/.tools/capv:$$PATH" \
	  $(TEST) -tags=e2e -exec='unshare --map-root-user --net' ./test/e2e/vsphere $(E2E_SKIP) $(ARGS)

e2e-watch: ## Test release --blockers with its default watch of ten minutes, beside both providers
	$(MAKE) e2e-aws e2e-vsphere ARGS='-run $(WATCH_TESTS) $(ARGS)'

record: ## Record the snapshots of test/answers again from the real managers, and write their golden answers
	TOPOLOGY_GUARD_RECORD="$(CURDIR)/test/answers/testdata/recorded" $(MAKE) e2e
	$(TEST) ./test/answers -run Golden -update

reference: ## Write docs/reference.md from the code
	$(TEST) ./test/reference -update

e2e-node: tools .tools/cert-manager/cert-manager .tools/node/initramfs ## Test the image and the chart on a real kubelet; needs root and Debian
	go mod download && go -C hack/capi mod download sigs.k8s.io/cluster-api # The test has no network.
	TOPOLOGY_GUARD_VERSION=$(VERSION) $(TEST) -tags=node -exec='unshare --net' -v ./test/node $(ARGS)

soak: test-tools ## Race WRITES writes against kills, hangs, certificate swaps and upgrades
	$(GO_TEST) -timeout=3h -tags=soak -v ./test/soak -writes=$(WRITES)

soak-short:
	$(MAKE) soak WRITES=3000

test-model: GOGC = 2000
test-model: ## Run 1,000,000 interleavings of the tracker's model
	$(TEST) -timeout=2h ./pkg/expectations -run Model -seeds=1000000

fuzz: ## Fuzz the handlers, the decoder and the audit reader, for a minute each
	go test ./internal/review -run '^$$' -fuzz . -fuzztime 60s -fuzzminimizetime 1s
	go test ./pkg/audit -run '^$$' -fuzz FuzzAReason -fuzztime 60s -fuzzminimizetime 1s
	go test ./pkg/audit -run '^$$' -fuzz FuzzWork -fuzztime 60s -fuzzminimizetime 1s
	go test ./internal/service/server -run '^$$' -fuzz FuzzHandlers -fuzztime 60s -fuzzminimizetime 1s

bench: GOGC = 100
bench: tools .tools/etcd/etcd build ## Measure the figures in docs/performance.md; Linux only
	TOPOLOGY_GUARD_BINARY="$(CURDIR)/bin/topology-guard" $(GO_TEST) -p=1 -tags=bench ./test/bench ./test/answers ./pkg/audit ./test/integration/libraries -run '^$$' -bench . -benchtime 1x $(ARGS)

# With -trimpath, the linter's shared cache would answer with another checkout's findings, under that checkout's paths.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: tools ## Run go vet, golangci-lint, helm lint and actionlint
	@hack/tools.sh $(LINT) $(ACTIONLINT)
	go vet -tags=$(TAGS) ./...
	.tools/$(LINT)/golangci-lint run --build-tags=$(TAGS) ./...
	go -C hack/certmanager vet
	cd hack/certmanager && ../../.tools/$(LINT)/golangci-lint run
	go -C hack/capv vet ./vcsim
	cd hack/capv && ../../.tools/$(LINT)/golangci-lint run ./vcsim
	.tools/helm-$(HELM)/helm lint --strict --kube-version $(KUBERNETES) charts/topology-guard
	.tools/$(ACTIONLINT)/actionlint
	hack/check-ci.sh $(MATRIX)

vulncheck: ## Look for known vulnerabilities in the code that we call; needs the network
	go run $(VULNCHECK) $(ARGS) ./cmd/... ./pkg/...

dist: packaging-tools ## Build the binaries, archives, SBOMs, krew's manifest, the chart and checksums into dist
	$(PACKING) goreleaser release --snapshot --clean --skip=ko
	cp .tools/chart/*.tgz dist/krew/topology-guard.yaml dist/

release: packaging-tools ## Publish the tag that is checked out, with the image at IMAGE and the chart under CHARTS
	$(PACKING) hack/release.sh

clean: ## Remove what was fetched and built
	rm -rf .tools bin dist

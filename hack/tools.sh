#!/usr/bin/env bash
# Fetches tools into .tools, each version in a folder of its own, unless they are there already.
# Usage: hack/tools.sh NAME-VERSION...    NAME is one of those in the loop at the end.
# Kubernetes may be a minor version, such as 1.36. ENVTEST_INDEX and KUBERNETES_DOWNLOADS name mirrors,
# and NO_MICROMAMBA=1 does without it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$root/.tools"
work=$(mktemp -d "$root/.tools/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT

# Each of these leaves the programs in $work/bin.
from_conda() {
  local packages programs
  case $1 in
  kubernetes)
    packages=("kubernetes-server=$2" "kubernetes-client=$2" etcd)
    programs=(kube-apiserver kube-controller-manager kubectl etcd)
    ;;
  helm) packages=("kubernetes-helm=$2") programs=(helm) ;;
  moto) packages=("moto=$2" flask flask-cors) programs=(moto_server) ;;
  *) packages=("$1=$2") programs=("$1") ;;
  esac
  micromamba create --quiet --yes --prefix "$root/.tools/conda/$1-$2" --override-channels --channel conda-forge "${packages[@]}" || return
  for program in "${programs[@]}"; do
    ln -s "../conda/$1-$2/bin/$program" "$work/bin/"
  done
}

# conda-forge has no later Kubernetes than this. For one, only the API server is built, and the rest is this version's.
packaged=1.34.3

from_source() {
  "$0" "kubernetes-$packaged"
  "$root/hack/apiserver.sh" "$1" "$work/bin/kube-apiserver"
  for program in kube-controller-manager kubectl etcd; do
    ln -s "../kubernetes-$packaged/$program" "$work/bin/"
  done
}

is_unpackaged() { [[ $1 == kubernetes && $2 == *.*.* && $2 > $packaged ]]; }

from_upstream() {
  case $1 in
  kubernetes)
    assets=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 use "$(cut -d. -f1,2 <<<"$2").x" --bin-dir "$work/envtest" -p path \
      ${ENVTEST_INDEX:+--index "$ENVTEST_INDEX"})
    fetched=$(basename "$assets" | cut -d- -f1) # Not every patch release is there.
    [[ $fetched == "$2"* ]] || echo "Taking Kubernetes $fetched for $2" >&2
    cp "$assets"/* "$work/bin/"
    chmod -R u+w "$work/envtest"
    # Only make e2e needs it, and it is published for Linux alone.
    if [ "$(go env GOOS)" = linux ]; then
      curl -fsSL -o "$work/bin/kube-controller-manager" \
        "${KUBERNETES_DOWNLOADS:-https://dl.k8s.io/release}/v$fetched/bin/linux/$(go env GOARCH)/kube-controller-manager" &&
        chmod +x "$work/bin/kube-controller-manager" ||
        echo "kube-controller-manager was not fetched; make e2e needs it" >&2
    fi
    ;;
  helm) # Without these, Helm 3 renders for Kubernetes 1.20.
    local assumed=helm.sh/helm/v3/pkg/chartutil.k8sVersion
    GOBIN=$work/bin go install -ldflags "-X ${assumed}Major=1 -X ${assumed}Minor=34" "helm.sh/helm/v${2%%.*}/cmd/helm@v$2"
    ;;
  golangci-lint) GOBIN=$work/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$2" ;;
  actionlint) GOBIN=$work/bin go install "github.com/rhysd/actionlint/cmd/actionlint@v$2" ;;
  goreleaser) GOBIN=$work/bin go install "github.com/goreleaser/goreleaser/v2@v$2" ;;
  syft) GOBIN=$work/bin go install "github.com/anchore/syft/cmd/syft@v$2" ;;
  crane) GOBIN=$work/bin go install "github.com/google/go-containerregistry/cmd/crane@v$2" ;;
  *) echo "$1 is fetched only with micromamba" >&2 && exit 1 ;;
  esac
}

for tool in "$@"; do
  [ ! -d "$root/.tools/$tool" ] || continue
  name=${tool%-*} version=${tool##*-}
  case $name in
  kubernetes | helm | golangci-lint | actionlint | goreleaser | syft | crane | flux | moto) ;;
  *) echo "unknown tool: $tool" >&2 && exit 2 ;;
  esac
  echo "Fetching $name $version" >&2
  mkdir "$work/bin"
  if [ -n "${NO_MICROMAMBA:-}" ] || ! command -v micromamba >/dev/null; then
    from_upstream "$name" "$version"
  elif is_unpackaged "$name" "$version"; then
    from_source "$version"
  else
    from_conda "$name" "$version" || from_upstream "$name" "$version"
  fi
  mv "$work/bin" "$root/.tools/$tool" # Last, so that an interrupted fetch is tried again.
done

#!/usr/bin/env bash
# Builds the image for each platform, and pushes them under one tag. Usage: hack/image.sh REPOSITORY VERSION PLATFORM...
# ENGINE picks docker, podman or buildah. BUILD_FLAGS and PUSH_FLAGS go to it.
# By default it pulls the builder again, as a copy on this machine may have an older patch of Go.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ ! $1 =~ ^[^@[:space:]]*/[a-z0-9._-]+$ ]]; then
  echo "IMAGE must be a repository with no tag, as in: make image IMAGE=registry.example.com/topology-guard" >&2 && exit 2
fi
image=$1:$2 version=$2
shift 2
if [ -z "${ENGINE:-}" ]; then
  if docker info >/dev/null 2>&1 && ! docker --version | grep -qi podman; then
    ENGINE=docker
  elif ! ENGINE=$(command -v podman || command -v buildah); then
    echo "this needs Podman, buildah, or a Docker that is running" >&2 && exit 1
  fi
fi
read -ra build <<<"--build-arg VERSION=$version ${BUILD_FLAGS:---pull}"
read -ra push <<<"${PUSH_FLAGS:-}"

if [ "${ENGINE##*/}" = docker ]; then
  # Its default builder takes one platform at a time. With attestations, each would be a list that no list can hold.
  parts=()
  for platform in "$@"; do
    parts+=("$image-${platform#*/}")
    DOCKER_BUILDKIT=1 BUILDX_NO_DEFAULT_ATTESTATIONS=1 "$ENGINE" build "${build[@]}" --platform "$platform" --tag "$image-${platform#*/}" .
    "$ENGINE" push "$image-${platform#*/}"
  done
  "$ENGINE" manifest create --amend ${push[@]+"${push[@]}"} "$image" "${parts[@]}"
  "$ENGINE" manifest push --purge ${push[@]+"${push[@]}"} "$image"
else
  # buildah 1.28 and Podman 4.3 leave this unset in FROM, and would then need an emulator for the builder.
  build=(--build-arg "BUILDPLATFORM=linux/$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" "${build[@]}")
  list=localhost/topology-guard-list
  "$ENGINE" manifest rm "$list" >/dev/null 2>&1 || true # A build adds to a list that is there.
  for platform in "$@"; do
    "$ENGINE" build "${build[@]}" --platform "$platform" --manifest "$list" .
  done
  "$ENGINE" manifest push --all ${push[@]+"${push[@]}"} "$list" "docker://$image"
fi
echo "Pushed $image"

# This tag follows the newest patch.
ARG BUILDER=golang:1.26

# The builder runs natively and cross-compiles. RUN takes the exec form, so it need not have a shell.
FROM --platform=$BUILDPLATFORM ${BUILDER} AS build
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    GOFLAGS="-trimpath -buildvcs=false '-ldflags=-s -w -X github.com/topology-guard/topology-guard/internal/service/server.Version=$VERSION'"
WORKDIR /src
COPY go.mod go.sum ./
COPY certs certs
COPY cmd cmd
COPY internal internal
COPY pkg pkg
RUN ["go", "build", "-o", "/out/topology-guard", "./cmd/topology-guard"]

FROM scratch
COPY --from=build /out/topology-guard /topology-guard
USER 65532:65532
ENTRYPOINT ["/topology-guard"]

package server

import (
	"runtime/debug"
	"strings"
)

// Version is set by the linker in make build, GoReleaser and the Dockerfile. After go install it is the module's.
var Version = "dev"

func init() {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "dev" && strings.HasPrefix(info.Main.Version, "v") {
		Version = strings.TrimPrefix(info.Main.Version, "v")
	}
}

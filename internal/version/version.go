// Package version knows which build this is.
package version

// Version is set by the linker in make build, make dist and the Dockerfile.
var Version = "dev"

// Command webhook is cmd/topology-guard under a second name, as go install names a binary after its folder.
package main

import "github.com/topology-guard/topology-guard/internal/cli"

func main() { cli.Main() }

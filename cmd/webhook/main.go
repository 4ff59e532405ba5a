// Command webhook is the same program as cmd/topology-guard, at the path that existing builds name.
package main

import "github.com/topology-guard/topology-guard/internal/cli"

func main() { cli.Main() }

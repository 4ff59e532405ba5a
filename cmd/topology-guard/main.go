// Command topology-guard is the service, and the tools for those who operate it.
package main

import "github.com/topology-guard/topology-guard/internal/cli"

func main() { cli.Main() }

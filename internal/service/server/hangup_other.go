//go:build !linux

package server

import "crypto/tls"

// hasHungUp leaves it to the request's context. The image runs on Linux alone.
func hasHungUp(*tls.Conn) bool { return false }

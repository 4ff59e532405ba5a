package plane

import (
	"fmt"
	"net"
)

// Isolate fails unless the process is in a new network namespace, and then brings up its loopback.
func Isolate() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, found := range interfaces { // A new namespace has none that is up.
		if found.Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is up; run this test with make, which gives it a network of its own", found.Name)
		}
	}
	_, err = Command{Program: "ip", Args: []string{"link", "set", "lo", "up"}}.Run()
	return err
}

//go:build !unix

package daemon

import "os"

// notifyRebalance has no signal to offer here; the admin route remains.
func notifyRebalance(chan<- os.Signal) {}

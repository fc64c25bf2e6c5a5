package kube

import (
	"net"
	"os"
	"strconv"
	"sync"
)

var portAllocator struct {
	mu           sync.Mutex
	attemptCount int
}

// findFreePort returns an unused port below the kernel's ephemeral range, so that no outgoing connection can take the
// port before the server that needs it has started.
func findFreePort() string {
	portAllocator.mu.Lock()
	defer portAllocator.mu.Unlock()
	for {
		portAllocator.attemptCount++
		port := strconv.Itoa(10000 + (os.Getpid()*211+portAllocator.attemptCount)%22000)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
}

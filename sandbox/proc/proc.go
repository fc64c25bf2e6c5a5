// Package proc terminates the processes that the sandbox starts when the sandbox exits.
package proc

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// KillByEnvEntry sends SIGKILL to every other process whose environment contains envEntry, in the form NAME=value.
func KillByEnvEntry(envEntry string) {
	for _, pid := range FindByEnvEntry(envEntry) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// ExitWithParent kills the current process group when the parent process exits, or on SIGINT or SIGTERM. Pulumi starts
// each plugin in its own process group, and a Terraform provider in that group ignores SIGINT.
func ExitWithParent() {
	parentPID, signals := os.Getppid(), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for poll, stop := time.Tick(100*time.Millisecond), false; !stop; {
			select {
			case <-signals:
				stop = true
			case <-poll:
				stop = os.Getppid() != parentPID
			}
		}
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		os.Exit(1)
	}()
}

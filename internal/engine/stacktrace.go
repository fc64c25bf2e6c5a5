package engine

import "iter"

// RunWithShortStackTraces calls register on a new call stack. Pulumi stores the full stack trace with each resource and
// writes the state at each step, so with many resources the callers' frames would be a fifth of all bytes written.
// Unlike a plain goroutine, iter.Pull propagates a panic to its caller, which the host of an inline program relies on.
func RunWithShortStackTraces(register func() error) error {
	next, stop := iter.Pull(func(yield func(error) bool) { yield(register()) })
	defer stop()
	err, _ := next()
	return err
}

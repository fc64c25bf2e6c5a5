package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/proc"
)

// syncBuffer is a buffer that one goroutine can read while another writes to it.
type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// backgroundUpdate is a `pulumi up` that runs while the test continues.
type backgroundUpdate struct {
	t       *testing.T
	pulumi  *pulumiHelper
	command *exec.Cmd
	exited  chan struct{}
	output  syncBuffer
}

// startUp starts an update without a preview, and does not wait for it.
func (h *pulumiHelper) startUp(flags ...string) *backgroundUpdate {
	h.t.Helper()
	args := slices.Concat(upArgs, flags)
	command := h.env.NewCommand(h.t.Context(), "pulumi", args...)
	update := &backgroundUpdate{t: h.t, pulumi: h, command: command, exited: make(chan struct{})}
	writer := io.MultiWriter(&update.output, h.createLogFile(args))
	command.Stdout, command.Stderr = writer, writer
	require.NoError(h.t, command.Start())
	go func() {
		_ = command.Wait()
		close(update.exited)
	}()
	return update
}

func (u *backgroundUpdate) hasExited() bool {
	select {
	case <-u.exited:
		return true
	default:
		return false
	}
}

// waitForExitOr waits until the update has exited or condition is true. description describes condition.
func (u *backgroundUpdate) waitForExitOr(description string, condition func() bool) {
	u.t.Helper()
	err := pollCondition(u.t.Context(), pollInterval, commandTimeout, func() bool { return u.hasExited() || condition() })
	require.NoError(u.t, err, "waiting until %s; output:\n%s", description, &u.output)
}

func (u *backgroundUpdate) waitForExit() {
	u.t.Helper()
	u.waitForExitOr("the update exits", u.hasExited)
}

// waitUntil waits until condition is true, and requires the update to be still running.
func (u *backgroundUpdate) waitUntil(description string, condition func() bool) *backgroundUpdate {
	u.t.Helper()
	u.waitForExitOr(description, condition)
	require.False(u.t, u.hasExited(), "the update exited while waiting until %s; output:\n%s", description, &u.output)
	return u
}

// waitForOutput waits until the update has printed phrase, and requires it to be still running.
func (u *backgroundUpdate) waitForOutput(phrase string) *backgroundUpdate {
	u.t.Helper()
	return u.waitUntil(fmt.Sprintf("the update prints %q", phrase), func() bool {
		return strings.Contains(u.output.String(), phrase)
	})
}

// requireSuccess waits for the update, and requires exit status 0.
func (u *backgroundUpdate) requireSuccess() {
	u.t.Helper()
	u.waitForExit()
	require.True(u.t, u.command.ProcessState.Success(), u.output.String())
}

// killProcesses sends SIGKILL to Pulumi and its descendants, and releases the stack's lock with `pulumi cancel`.
func (u *backgroundUpdate) killProcesses() {
	u.t.Helper()
	_ = u.command.Process.Kill()
	marker := u.pulumi.env.ProcessMarker()
	waitUntil(u.t, "every process of the update has exited", func() bool {
		proc.KillByEnvEntry(marker)
		return u.hasExited() && len(proc.FindByEnvEntry(marker)) == 0
	})
	u.pulumi.runCommand("cancel", "--yes")
}

// sendInterrupt sends one SIGINT, as Ctrl-C does, and waits for the update to exit.
func (u *backgroundUpdate) sendInterrupt() {
	u.t.Helper()
	require.NoError(u.t, u.command.Process.Signal(syscall.SIGINT))
	u.waitForExit()
}

package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
)

// No test measures these timeouts. They only bound the duration of a failing test.
const (
	// commandTimeout bounds a command, and a wait for a condition that a running command brings about.
	commandTimeout = 8 * time.Minute
	// pollTimeout bounds a wait for any other condition.
	pollTimeout  = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// waitUntil polls condition on the test's goroutine, and fails with description after pollTimeout.
func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	err := pollCondition(t.Context(), pollInterval, pollTimeout, condition)
	require.NoError(t, err, "waiting until %s", description)
}

func pollCondition(ctx context.Context, interval, timeout time.Duration, condition func() bool) error {
	return wait.PollUntilContextTimeout(ctx, interval, timeout, true, func(context.Context) (bool, error) {
		return condition(), nil
	})
}

func requireOutputContains(t *testing.T, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		require.NotEmpty(t, phrase, "every output contains the empty string")
		require.Contains(t, output, phrase)
	}
}

// requireNodesReady requires the output of `kubectl get nodes` to list at least one node, and only Ready nodes.
func requireNodesReady(t *testing.T, output string) {
	t.Helper()
	rows := strings.Split(strings.TrimSpace(output), "\n")[1:]
	require.NotEmpty(t, rows, output)
	for _, row := range rows {
		require.Equal(t, "Ready", strings.Fields(row)[1], output)
	}
}

func countMatches[T any](items []T, matches func(T) bool) (count int) {
	for _, item := range items {
		if matches(item) {
			count++
		}
	}
	return count
}

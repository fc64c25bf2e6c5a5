package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

// shellHelper runs commands and writes files in the test environment's project directory.
type shellHelper struct {
	t   *testing.T
	env *testenv.Environment
}

// getEnv returns the value of an environment variable, which must be set.
func (h *shellHelper) getEnv(name string) string {
	h.t.Helper()
	index := slices.IndexFunc(h.env.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	require.NotEqual(h.t, -1, index, "%s is not set", name)
	return strings.TrimPrefix(h.env.Env[index], name+"=")
}

// setEnv sets an environment variable for later commands, or unsets it if value is empty.
func (h *shellHelper) setEnv(name, value string) {
	h.env.Env = slices.DeleteFunc(h.env.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if value != "" {
		h.env.Env = append(h.env.Env, name+"="+value)
	}
}

func (h *shellHelper) writeFile(name string, content []byte) (path string) {
	h.t.Helper()
	path = filepath.Join(h.env.Dir, name)
	require.NoError(h.t, os.WriteFile(path, content, 0o600))
	return path
}

func (h *shellHelper) writeJSON(name string, value any) (path string) {
	h.t.Helper()
	content, err := json.Marshal(value)
	require.NoError(h.t, err)
	return h.writeFile(name, content)
}

// tryCommand runs a command that may fail, and returns its combined output.
func (h *shellHelper) tryCommand(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), commandTimeout)
	defer cancel()
	return h.env.RunCommand(ctx, program, args...)
}

// runCommand runs a command that must succeed, and returns its combined output.
func (h *shellHelper) runCommand(program string, args ...string) string {
	h.t.Helper()
	output, err := h.tryCommand(program, args...)
	require.NoError(h.t, err)
	return output
}

// runHostCommand runs a command in dir, outside any test environment, and returns its trimmed output.
func runHostCommand(t *testing.T, dir string, extraEnv []string, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), extraEnv...)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s %v:\n%s", program, args, output)
	return strings.TrimSpace(string(output))
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPluginDoesNotImportPulumi(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps").Output()
	require.NoError(t, err)
	assert.Contains(t, string(packages), "/internal/rollout\n")
	assert.NotContains(t, string(packages), "github.com/pulumi/")
}

// runPlugin runs a command with no kubeconfig file.
func runPlugin(t *testing.T, args ...string) error {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "config"))
	command := newRootCommand()
	command.SetArgs(args)
	command.SetOut(io.Discard)
	return command.ExecuteContext(t.Context())
}

func TestInvalidUsageFailsBeforeAnyRequest(t *testing.T) {
	for _, test := range []struct {
		name     string
		args     []string
		expected string
	}{
		{"missing argument", []string{"check"}, "accepts 1 arg"},
		{"unknown format", []string{"status", "-o", "yaml"}, `"yaml" is not a format`},
		{"missing flag", []string{"move", "--from", "a"}, `required flag(s) "to"`},
		{"unknown command", []string{"chekc"}, `unknown command "chekc"`},
		{"missing kubeconfig", []string{"status", "--kubeconfig", "absent"}, "no such file or directory"},
		{"missing context", []string{"status", "--context", "absent"}, `context "absent" does not exist`},
	} {
		t.Run(test.name, func(t *testing.T) { require.ErrorContains(t, runPlugin(t, test.args...), test.expected) })
	}
}

func TestKubectlConnectionFlagsApply(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		requests <- request
		<-request.Context().Done()
	}))
	defer server.Close()

	err := runPlugin(t, "status", "--server", server.URL, "--insecure-skip-tls-verify", "--token", "secret",
		"--as", "alice", "--as-group", "operators", "--request-timeout", "2s")
	require.ErrorContains(t, err, "deadline exceeded")
	require.Len(t, requests, 1)
	request := <-requests
	assert.Equal(t, "Bearer secret", request.Header.Get("Authorization"))
	assert.Equal(t, "operators", request.Header.Get("Impersonate-Group"))
	assert.Equal(t, "2s", request.URL.Query().Get("timeout"))
}

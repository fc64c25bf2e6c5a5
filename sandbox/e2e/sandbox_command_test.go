package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/proc"
)

func TestSandboxCommand(t *testing.T) {
	t.Parallel()
	sandbox := filepath.Join(baseOptions.Project, "bin", "sandbox")
	runHostCommand(t, "..", nil, "go", "build", "-o", sandbox, "./cmd/sandbox")

	// A user's project that refers to a real backend, KMS key and credentials.
	project := t.TempDir()
	for name, content := range map[string]string{
		"Pulumi.yaml": "name: theirs\nruntime: {name: go, options: {binary: " + baseOptions.Binary + "}}\n" +
			"backend: {url: s3://real-bucket}\n",
		"Pulumi.live.yaml": `secretsprovider: gcpkms://real-key
environment: [real-environment]
config:
  gcp:credentials: real-file.json
  gcp:batching: {sendAfter: 1ms}
  poolshift:cluster: {name: live, location: europe-west1, existing: true, nodeServiceAccount: nodes@example.com}
  poolshift:pools:
    web: {machineType: e2-standard-2, metadata: {key: {secure: real-ciphertext}}}
`,
		"go.mod": "module theirs\n", "main.go": "package main\n\nfunc main() {}\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(content), 0o600))
	}
	marker := "SANDBOX_TEST=" + project
	command := exec.CommandContext(t.Context(), sandbox, "exec", "--stack", "live", "--pod-start", "1s",
		"--", "sh", "-ec", `
		if (env; cat Pulumi*.yaml) | grep real- >&2; then exit 1; fi
		pulumi up --yes --skip-preview >&2
		sandbox resize "$(pulumi stack output --json | sed -n 's/.*"name": "\(.*\)".*/\1/p')" 2
		sandbox fault stockout on
		if sandbox fault earthquake on; then exit 1; fi
		test "$SANDBOX $(kubectl get nodes -o name | wc -l | tr -d ' ')" = "1 6"
		sandbox pools; sandbox events
		sleep 600 >/dev/null 2>&1 &
		exit 7`)
	var stderr strings.Builder
	command.Dir, command.Stderr = project, &stderr
	command.Env = append(os.Environ(), marker, "GOOGLE_CREDENTIALS=real-key", "PULUMI_ACCESS_TOKEN=real-token",
		"KUBECONFIG=real-config")
	output, _ := command.Output()
	require.Equal(t, 7, command.ProcessState.ExitCode(), stderr.String())

	var pools []cloud.Pool
	var events []cloud.Event
	decoder := json.NewDecoder(strings.NewReader(string(output)))
	require.NoError(t, decoder.Decode(&pools))
	require.NoError(t, decoder.Decode(&events))
	assert.Equal(t, []cloud.Pool{{Name: events[0].Name, Status: "RUNNING", NodeCount: 6}}, pools)
	assert.Equal(t, []string{"create", "pool", "update"}, []string{events[0].Action, events[0].Kind, events[1].Action})
	waitUntil(t, "every process of the sandbox has exited", func() bool { return len(proc.FindByEnvEntry(marker)) == 0 })
	entries, err := os.ReadDir(project)
	require.NoError(t, err)
	assert.Len(t, entries, 4, "no file is added to the project")
}

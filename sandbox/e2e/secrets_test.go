package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestSecretConfigIsNotExposed(t *testing.T) {
	t.Parallel()
	const account = "hunter2@" + testenv.DefaultProject + ".iam.gserviceaccount.com"
	config := testenv.FormatStackFile(
		"poolshift:cluster: {name: prod, location: "+zone+", deletionProtection: false}",
		"poolshift:pools: {web: {machineType: e2-small, drain: {enabled: false}, taints: [{key: a, effect: NoExecute}]}}",
		"poolshift:vms: {ml: {zone: "+zone+", machineType: e2-small, image: debian-cloud/debian-12}}",
	)
	// Pulumi redacts only a secret's exact text, so some of these values differ from the form to which Poolshift
	// normalizes them.
	secrets := map[string]string{
		"cluster.nodeServiceAccount": account, "cluster.labels.a": "hunter2", "cluster.controlPlaneRange": "172.19.97.0/28",
		"network.pods": "10.96.0.0/14", "vms.ml.labels.a": "hunter2", "vms.ml.diskSizeGb": "9753",
		"vms.ml.privateAddress": "static",
		"pools.web.sysctls.a":   "hunter2", "pools.web.taints[0].value": " hunter2 ", "pools.web.diskSizeGb": "9753",
		"pools.web.imageType": "ubuntu-containerd",
	}
	s := startStack(t, config, withoutKubernetes)
	setConfigValues := func(flag string, keys ...string) {
		args := []string{"config", "set-all", "--path"}
		for path, value := range secrets {
			if key, _, _ := strings.Cut(path, "."); keys == nil || slices.Contains(keys, key) {
				args = append(args, flag, "poolshift:"+path+"="+value)
			}
		}
		s.pulumi.runCommand(args...)
	}
	secretPatterns := []string{`hunter2`, `[^-\w]9753[^-\w]`, `172\.19\.97\.`, `10\.96\.`, `UBUNTU`}
	assertNoSecrets := func(output string) {
		t.Helper()
		for line := range strings.Lines(output) {
			assert.NotRegexp(t, strings.Join(secretPatterns, "|"), line)
		}
	}

	setConfigValues("--secret")
	assertNoSecrets(s.pulumi.runUp("--diff") + s.pulumi.runCommand("stack", "export"))
	decrypted := s.pulumi.runCommand("stack", "export", "--show-secrets")
	for _, pattern := range secretPatterns {
		assert.Regexp(t, pattern, decrypted, "each pattern matches the plaintext of its secret")
	}
	pool := s.cloud.requirePool("web")
	assert.Equal(t, "hunter2", pool.Config.Taints[0].Value)
	assert.EqualValues(t, 9753, pool.Config.DiskSizeGb)
	requireOutputContains(t, s.pulumi.runCommand("stack", "output"), pool.Name, s.cloud.requireVM().Name,
		s.cloud.requireVM().NetworkInterfaces[0].NetworkIP)
	s.requireNoChanges("--refresh")
	assertNoSecrets(s.pulumi.runCommand("stack", "export"))

	// The pool's old values are still secrets when the config holds none.
	s.setConfig(config)
	setConfigValues("--plaintext", "cluster", "network", "vms")
	preview := s.pulumi.runPreview()
	requireOutputContains(t, preview, "web rotates: taints changed; diskSizeGb changed; imageType changed")
	assertNoSecrets(strings.ReplaceAll(preview, account, ""))

	for _, flag := range []string{"--plaintext", "--secret"} {
		setConfigValues(flag)
		s.pulumi.runUp()
		assert.Empty(t, s.cloud.takeWrites(), flag)
	}
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/plugins"
)

// excludedVariablePattern matches the environment variables that could select a real account, backend or network.
var excludedVariablePattern = regexp.MustCompile(`(?i)^(GOOGLE_|GCLOUD_|GCE_|CLOUDSDK_|USER_PROJECT|PULUMI_|ESC_|` +
	`RANCHER_|KUBE|AWS_|AZURE_|ARM_|VAULT_|TF_|XDG_|SSL_|SSH_|OTEL_|\w+_PROXY=)`)

// initVariables sets Env, and writes the files that its variables refer to.
func (e *Environment) initVariables(ctx context.Context) error {
	// Go's caches default to the real home directory, and commands get a different HOME.
	goEnv, err := exec.CommandContext(ctx, "go", "env", "GOPATH", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	goValues := strings.Split(string(goEnv), "\n")
	tools := e.Options.Tools
	searchPath := []string{e.TempPath("bin"), filepath.Join(goValues[4], "bin"), os.Getenv("PATH")}
	inherited := slices.DeleteFunc(os.Environ(), excludedVariablePattern.MatchString)
	e.Env = slices.Concat(inherited, e.Cloud.Env(), e.Rancher.Env(), []string{
		"SANDBOX=1",
		e.ProcessMarker(),
		plugins.BridgeVariable + "=" + tools.Bridge,
		plugins.ProvidersVariable + "=" + tools.ProgramPath(""),
		"PATH=" + strings.Join(searchPath, string(os.PathListSeparator)),
		"HOME=" + e.TempPath("home"),
		"TMPDIR=" + e.TempPath("tmp"),
		"KUBECONFIG=" + e.TempPath("kubeconfig"),
		"SSL_CERT_FILE=" + e.TempPath("ca.pem"),
		"SSL_CERT_DIR=" + e.TempPath("home"),
		"TF_CLI_CONFIG_FILE=" + e.TempPath("tofurc"),
		"GOPATH=" + goValues[0],
		"GOCACHE=" + goValues[1],
		"GOMODCACHE=" + goValues[2],
		"GOFLAGS=" + goValues[3],
		"GOPROXY=off",
		"GOTOOLCHAIN=local",
		"PULUMI_HOME=" + e.TempPath("home/.pulumi"),
		"PULUMI_BACKEND_URL=file://" + e.TempPath("state"),
		"PULUMI_CONFIG_PASSPHRASE=sandbox",
		"PULUMI_SKIP_UPDATE_CHECK=true",
		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"PULUMI_DIY_BACKEND_IGNORE_DEPRECATION_WARNING=true",
	})
	caCertificate := e.Cloud.Authority.PEM()
	tofuConfig := fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n",
		tools.ProviderMirror())
	return errors.Join(
		os.WriteFile(e.TempPath("ca.pem"), caCertificate, 0o600),
		os.WriteFile(e.TempPath("tofurc"), tofuConfig, 0o600),
		kube.WriteKubeconfig(e.TempPath("kubeconfig"), &rest.Config{
			Host:        e.Cloud.KubernetesURL(),
			BearerToken: cloud.AdminToken,
			CAData:      caCertificate,
		}))
}

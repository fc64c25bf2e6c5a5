// Package toolchain installs the programs that the sandbox runs into the user's cache directory.
package toolchain

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/mod/semver"
)

// condaPackages determine the name of the conda prefix, so any change to them causes a reinstall. pulumi-gcp 8.2.0
// wraps the beta edition of this Google provider, which conda-forge does not have.
var condaPackages = []string{
	"terraform-provider-google=6.3.0",
	"terraform-provider-rancher2=13.1.4",
	"terraform-provider-random=3.9.0",
	"opentofu=1.11.5",
	"etcd=3.4.16",
	"kubernetes-server=1.34.3",
	"kubernetes-client=1.34.3",
}

// Tools holds the paths of the installed programs.
type Tools struct {
	// CacheDir is the directory of installed tools and cached builds.
	CacheDir string
	Pulumi   string
	// LanguageHost is Pulumi's Go language host, or empty if that is not installed.
	LanguageHost string
	// Bridge is Pulumi's dynamic Terraform bridge.
	Bridge      string
	condaPrefix string
}

// ProgramPath returns the path of etcd, tofu or a Kubernetes program. For an empty name it returns their directory.
func (t Tools) ProgramPath(name string) string { return filepath.Join(t.condaPrefix, "bin", name) }

// ProviderMirror returns the filesystem mirror from which tofu installs the providers.
func (t Tools) ProviderMirror() string { return filepath.Join(t.condaPrefix, "plugins") }

// EnsureInstalled installs the missing tools, and writes one line to progress for each. root is the
// Poolshift checkout.
func EnsureInstalled(ctx context.Context, root string, progress io.Writer) (Tools, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return Tools{}, errors.New("go is not on PATH; install it from https://go.dev/doc/install")
	}
	userCacheDir, err := os.UserCacheDir()
	if err != nil {
		return Tools{}, err
	}
	i := installer{ctx: ctx, root: root, cacheDir: filepath.Join(userCacheDir, "poolshift"), progress: progress}
	if err := os.MkdirAll(i.cacheDir, 0o750); err != nil {
		return Tools{}, err
	}
	lock := flock.New(filepath.Join(i.cacheDir, "install.lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return Tools{}, err
	}
	defer func() { _ = lock.Unlock() }()

	tools := Tools{CacheDir: i.cacheDir}
	tools.condaPrefix, err = i.installIfMissing("conda", strings.Join(condaPackages, " "),
		"Kubernetes, the providers and OpenTofu from conda-forge", i.installCondaPackages)
	if err != nil {
		return tools, err
	}
	versions, err := readPulumiVersions(root)
	if err != nil {
		return tools, err
	}
	if tools.Pulumi, tools.LanguageHost = findInstalledPulumi(ctx, versions.required); tools.Pulumi == "" {
		tools.Pulumi, err = i.installGoTool("pulumi", "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
			"the Pulumi CLI (about 4 minutes)",
			"-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version="+versions.built)
		if err != nil {
			return tools, err
		}
	}
	tools.Bridge, err = i.installGoTool("bridge", "github.com/pulumi/pulumi-terraform-bridge/v3/dynamic",
		"Pulumi's Terraform bridge (about 2 minutes)", "")
	return tools, err
}

// findInstalledPulumi returns the Pulumi CLI on PATH if its version is at least requiredVersion, and the Go language
// host in the same directory. Each is empty if it is not found.
func findInstalledPulumi(ctx context.Context, requiredVersion string) (cli, languageHost string) {
	cli, err := exec.LookPath("pulumi")
	if err != nil {
		return "", ""
	}
	command := exec.CommandContext(ctx, cli, "version")
	command.Env = append(os.Environ(), "PULUMI_SKIP_UPDATE_CHECK=true")
	output, err := command.Output()
	version := strings.TrimPrefix(strings.TrimSpace(string(output)), "v")
	if err != nil || semver.Compare("v"+version, "v"+requiredVersion) < 0 {
		return "", ""
	}
	if cli, err = filepath.EvalSymlinks(cli); err != nil {
		return "", ""
	}
	languageHost, _ = exec.LookPath(filepath.Join(filepath.Dir(cli), "pulumi-language-go"))
	return cli, languageHost
}

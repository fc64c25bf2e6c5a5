package toolchain

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

type installer struct {
	ctx            context.Context
	root, cacheDir string
	progress       io.Writer
}

// installIfMissing returns the directory <name>-<hash of cacheKey>. It first calls install for that directory, unless
// an earlier install there has completed.
func (i installer) installIfMissing(name, cacheKey, description string, install func(string) error) (string, error) {
	hash := sha256.Sum256([]byte(cacheKey))
	dir := filepath.Join(i.cacheDir, fmt.Sprintf("%s-%x", name, hash[:6]))
	markerFile := filepath.Join(dir, ".installed")
	if _, err := os.Stat(markerFile); err == nil {
		return dir, nil
	}
	_, _ = fmt.Fprintf(i.progress, "sandbox: installing %s into %s\n", description, i.cacheDir)
	if err := errors.Join(os.RemoveAll(dir), install(dir)); err != nil {
		return "", fmt.Errorf("installing %s: %w", name, err)
	}
	return dir, os.WriteFile(markerFile, nil, 0o600)
}

// installCondaPackages also links each Terraform provider into prefix/bin, under its name without the version.
func (i installer) installCondaPackages(prefix string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba is not on PATH; install it from " +
			"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html")
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	if err := i.runCommand("", "micromamba", append(args, condaPackages...)...); err != nil {
		return err
	}
	providers, err := filepath.Glob(filepath.Join(prefix, "plugins", "*", "*", "*", "*", "*", "terraform-provider-*"))
	for _, provider := range providers {
		name, _, _ := strings.Cut(filepath.Base(provider), "_v")
		err = errors.Join(err, os.Symlink(provider, filepath.Join(prefix, "bin", name)))
	}
	return err
}

// installGoTool builds pkg at the version that the module sandbox/tools/<name> pins, and returns the executable's path.
func (i installer) installGoTool(name, pkg, description, ldflags string) (string, error) {
	moduleDir := filepath.Join(i.root, "sandbox", "tools", name)
	goMod, err := os.ReadFile(filepath.Join(moduleDir, "go.mod"))
	if err != nil {
		return "", err
	}
	dir, err := i.installIfMissing(name, string(goMod)+ldflags, description, func(dir string) error {
		return i.runCommand(moduleDir,
			"go", "build", "-trimpath", "-ldflags", "-s -w "+ldflags, "-o", filepath.Join(dir, name), pkg)
	})
	return filepath.Join(dir, name), err
}

// runCommand runs program in dir. Its error includes the last 4000 bytes of the output.
func (i installer) runCommand(dir, program string, args ...string) error {
	command := exec.CommandContext(i.ctx, program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output[max(0, len(output)-4000):])
	}
	return nil
}

package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// pulumiVersions are versions of the Pulumi CLI, without a leading v.
type pulumiVersions struct {
	// required is the minimum version that Poolshift supports, and built is the version that the sandbox builds.
	required, built string
}

func readPulumiVersions(root string) (versions pulumiVersions, err error) {
	versions.required, err = findVersion(filepath.Join(root, "Pulumi.yaml"), `requiredPulumiVersion: ">=([\d.]+)"`)
	if err == nil {
		module := filepath.Join(root, "sandbox", "tools", "pulumi", "go.mod")
		versions.built, err = findVersion(module, `pulumi/pulumi/pkg/v3 v([\d.]+)`)
	}
	return versions, err
}

// findVersion returns the first capture group of pattern in the file at path.
func findVersion(path, pattern string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(pattern).FindSubmatch(content)
	if match == nil {
		return "", fmt.Errorf("%s has no Pulumi version that matches %s", path, pattern)
	}
	return string(match[1]), nil
}

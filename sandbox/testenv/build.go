package testenv

import (
	"context"
	"path/filepath"

	"github.com/poolshift/poolshift/sandbox/toolchain"
)

const kubectlPluginName = "kubectl-poolshift"

// BuildProgram builds the Poolshift program of the checkout at root, to the same path as `pulumi up` does. It returns
// the value for Options.Binary.
func BuildProgram(ctx context.Context, root string) (string, error) {
	return buildExecutable(ctx, root, ".", "poolshift")
}

// BuildPlugin builds the kubectl plugin of the checkout at root. It returns the value for Options.Plugin.
func BuildPlugin(ctx context.Context, root string) (string, error) {
	return buildExecutable(ctx, root, "./cmd/"+kubectlPluginName, kubectlPluginName)
}

func buildExecutable(ctx context.Context, root, pkg, name string) (string, error) {
	binary := filepath.Join(root, buildDir, name)
	return binary, toolchain.BuildPackage(ctx, root, pkg, binary)
}

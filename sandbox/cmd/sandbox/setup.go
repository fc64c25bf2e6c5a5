package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/sandbox/testenv"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

func newSetupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "setup",
		Short: "Install the programs that the sandbox runs, and print their directory",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, tools, err := installTools(command.Context())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), tools.ProgramPath(""))
			return err
		},
	}
}

// installTools installs the missing tools. root is the Poolshift checkout that contains the executable or, failing
// that, the working directory.
func installTools(ctx context.Context) (root string, tools toolchain.Tools, err error) {
	executable, executableErr := os.Executable()
	workingDir, workingDirErr := os.Getwd()
	if err := errors.Join(executableErr, workingDirErr); err != nil {
		return "", tools, err
	}
	for _, dir := range []string{filepath.Dir(executable), workingDir} {
		if root, ok := testenv.FindProject(dir, filepath.Join("sandbox", "tools")); ok {
			tools, err = toolchain.EnsureInstalled(ctx, root, os.Stderr)
			return root, tools, err
		}
	}
	return "", tools, fmt.Errorf("neither the executable %s nor the working directory %s is in a Poolshift checkout; "+
		"change to a checkout, or run its bin/sandbox", executable, workingDir)
}

// Command sandbox runs commands against a simulated Google Cloud and Rancher, with the real Pulumi engine, the real
// providers and a real Kubernetes control plane.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/poolshift/poolshift/sandbox/plugins"
)

func main() {
	// This must precede cobra, which would reject a plugin's arguments.
	plugins.RunIfInvokedAsPlugin()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{code: 1, message: err.Error()}
	}
	if exit.message != "" {
		fmt.Fprintln(os.Stderr, "sandbox:", exit.message)
	}
	os.Exit(exit.code)
}

// exitError sets the exit code of the process. message is printed unless it is empty.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return fmt.Sprintf("exit code %d: %s", e.code, e.message) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "sandbox",
		Long:              "Run commands against a simulated Google Cloud and Rancher.\n\n" + formatFaultList(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	addGroup := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, command := range commands {
			command.GroupID = id
			// Flag parsing ends at the first positional argument, so that `exec` passes its command's flags through.
			command.Flags().SetInterspersed(false)
			root.AddCommand(command)
		}
	}
	addGroup("host", "Commands:", newExecCommand(), newSetupCommand(), newDemoCommand(), newBenchCommand())
	addGroup("control", "Commands inside `sandbox exec`:", newControlCommands()...)
	return root
}

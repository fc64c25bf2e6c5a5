package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/semver"

	"github.com/poolshift/poolshift/sandbox/proc"
	"github.com/poolshift/poolshift/sandbox/rancher"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

func newExecCommand() *cobra.Command {
	var options testenv.Options
	var rancherVersion string
	command := &cobra.Command{
		Use:   "exec [flags] [-- CMD...]",
		Short: "Run CMD, or a shell, against a new simulated cloud",
		Long: "Run CMD, or a shell, against a new simulated cloud, in a temporary copy of the Pulumi project\n" +
			"that contains the working directory. The exit code is that of CMD.",
		RunE: func(command *cobra.Command, args []string) error {
			if options.PodStart < 0 {
				return fmt.Errorf("--pod-start must not be negative, got %s", options.PodStart)
			}
			if !semver.IsValid("v" + strings.TrimPrefix(rancherVersion, "v")) {
				return fmt.Errorf("--rancher must be a version such as 2.12.3, got %q", rancherVersion)
			}
			return runInSandbox(command.Context(), options, rancherVersion, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Stack, "stack", "dev", "the stack whose config to use")
	flags.DurationVar(&options.PodStart, "pod-start", 2*time.Second, "how long a pod takes to become Ready")
	flags.StringVar(&rancherVersion, "rancher", rancher.NewestVersion, "the version of the simulated Rancher")
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return &exitError{code: 2, message: err.Error() + "; see `sandbox exec --help`"}
	})
	return command
}

// runInSandbox runs the command line args, or a shell if args is empty, in a new test environment.
func runInSandbox(ctx context.Context, options testenv.Options, rancherVersion string, args []string) error {
	root, tools, err := installTools(ctx)
	if err != nil {
		return err
	}
	workingDir, _ := os.Getwd() // installTools has returned any error.
	project, _ := testenv.FindProject(workingDir, "Pulumi.yaml")
	options.Tools, options.Project = tools, cmp.Or(project, root)
	if options.Plugin, err = testenv.BuildPlugin(ctx, root); err != nil {
		return err
	}
	env, err := testenv.Start(ctx, options)
	if err != nil {
		return err
	}
	defer env.Close()
	env.Rancher.SetVersion(rancherVersion)

	if len(args) == 0 {
		args = []string{cmp.Or(os.Getenv("SHELL"), "sh")}
		fmt.Fprintf(os.Stderr, "sandbox: stack %s is selected in a temporary copy of the project. "+
			"Try `pulumi up`, `kubectl get nodes` and `sandbox help`.\n", options.Stack)
	}
	// The terminal sends Ctrl-C to the command itself, and the simulated cloud must keep running while it shuts down.
	return runInForeground(env.NewCommand(context.WithoutCancel(ctx), args[0], args[1:]...))
}

// runInForeground runs command on this process's standard streams, and forwards the first SIGTERM or SIGHUP to it. If
// command fails, the error is an *exitError with its exit code, or with 128 plus the number of the terminating signal.
func runInForeground(command *exec.Cmd) error {
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.SysProcAttr = proc.SetParentDeathSignal(&syscall.SysProcAttr{})
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGHUP)
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Process.Signal(<-signals) }()
	err := command.Wait()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return &exitError{code: 128 + int(status.Signal())}
	}
	return &exitError{code: exit.ExitCode()}
}

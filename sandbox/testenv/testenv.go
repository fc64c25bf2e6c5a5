// Package testenv assembles a test environment: a simulated cloud, a temporary copy of a Pulumi project, and the
// environment variables and plugins that connect them.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/plugins"
	"github.com/poolshift/poolshift/sandbox/proc"
	"github.com/poolshift/poolshift/sandbox/rancher"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

// Options configure a test environment.
type Options struct {
	Tools toolchain.Tools
	// Project is the directory of the Pulumi project to copy.
	Project string
	// Stack is the name of the stack to create and select.
	Stack string
	// FormatStackFile, if set, replaces the content of the stack's config file.
	StackFile string
	// Binary is the path of the prebuilt program. If it is set, only the project's Pulumi*.yaml files are copied.
	Binary string
	// Plugin is the path of the prebuilt kubectl plugin.
	Plugin string
	// PodStart is how long a pod takes to become Ready.
	PodStart time.Duration
	// OperationTime is how long a GKE operation takes; 200 ms if unset.
	OperationTime time.Duration
	// BootTime is how long a node takes to join its cluster.
	BootTime time.Duration
	// NoSoak sets drain.soak to 0s for each pool that does not set it, which saves two minutes per rotation.
	NoSoak bool
	// NoKubernetes creates clusters without a control plane, which saves time and memory.
	NoKubernetes bool
}

// Environment is a running test environment.
type Environment struct {
	Options Options
	Cloud   *cloud.Cloud
	Rancher *rancher.Server
	// Dir is the temporary copy of the project.
	Dir string
	// Env holds all environment variables of the commands that run in the sandbox.
	Env []string

	tempDir           string
	releaseProjectDir func()
}

// Start starts a test environment. The calling executable also serves as the plugins, so its main function must first
// call the entry point of package plugins.
func Start(ctx context.Context, options Options) (*Environment, error) {
	tempDir, err := os.MkdirTemp("", "poolshift-sandbox-")
	if err != nil {
		return nil, err
	}
	e := &Environment{Options: options, tempDir: tempDir, releaseProjectDir: func() {}}
	cloudOptions := cloud.Options{
		OperationTime: cmp.Or(options.OperationTime, 200*time.Millisecond),
		BootTime:      options.BootTime,
	}
	if !options.NoKubernetes {
		cloudOptions.StartControlPlane = func(id string) (*kube.ControlPlane, error) {
			return kube.StartControlPlane(options.Tools, e.TempPath("kube-"+id), options.PodStart)
		}
	}
	e.Cloud = cloud.New(cloudOptions)
	e.Rancher = rancher.New(e.Cloud)
	steps := []func(context.Context) error{e.initVariables, e.copyProject, e.linkExecutables, e.initStack}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			e.Close()
			return nil, err
		}
	}
	return e, nil
}

// Close stops every process that the environment or one of its commands has started, and deletes its files.
func (e *Environment) Close() {
	proc.KillByEnvEntry(e.ProcessMarker())
	e.Rancher.Close()
	e.Cloud.Close()
	e.releaseProjectDir()
	_ = os.RemoveAll(e.tempDir)
}

// TempPath returns the path of name in the environment's temporary directory, which Close deletes.
func (e *Environment) TempPath(name string) string { return filepath.Join(e.tempDir, name) }

// ProcessMarker returns a NAME=value environment entry that only this environment's processes have.
func (e *Environment) ProcessMarker() string { return plugins.URLVariable + "=" + e.Cloud.URL() }

// ControlPlane returns the Kubernetes control plane of the first cluster.
func (e *Environment) ControlPlane() *kube.ControlPlane {
	return e.Cloud.Clusters()[0].ControlPlane
}

// NewCommand returns a command that runs in Dir with the variables in Env.
func (e *Environment) NewCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	if link, err := exec.LookPath(filepath.Join(e.TempPath("bin"), program)); err == nil {
		program = link
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.WaitDelay = e.Dir, slices.Clone(e.Env), time.Second
	return command
}

// RunCommand runs a command and returns its combined output. An error includes that output too.
func (e *Environment) RunCommand(ctx context.Context, program string, args ...string) (string, error) {
	output, err := e.NewCommand(ctx, program, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// RunPulumiUp runs `pulumi up` with no preview and no confirmation prompt.
func (e *Environment) RunPulumiUp(ctx context.Context, flags ...string) (string, error) {
	return e.RunCommand(ctx, "pulumi", append([]string{"up", "--yes", "--skip-preview"}, flags...)...)
}

// initStack creates the stack. If its config sets cluster.existing, it also creates that cluster, in parallel.
func (e *Environment) initStack(ctx context.Context) error {
	file, err := e.readStackFile()
	if err != nil {
		return err
	}
	clusterErr := make(chan error, 1)
	go func() {
		if cluster := file.Config.Cluster; cluster.Existing == true || cluster.Existing == "true" {
			clusterErr <- e.Cloud.AddCluster(file.Config.Project, cluster.Location, cluster.Name)
		}
		close(clusterErr)
	}()
	_, err = e.RunCommand(ctx, "pulumi", "stack", "init", "--non-interactive", "--", e.Options.Stack)
	return errors.Join(err, <-clusterErr)
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/poolshift/poolshift/internal/gcp"
)

// stack is the temporary Pulumi stack. dir holds its project and its state.
type stack struct {
	name, project, zone, dir string
	// fileHeader is what `pulumi stack init` wrote to the stack file.
	fileHeader []byte
}

// stackConfig holds the config values that change between checks.
type stackConfig struct {
	// poolToken is the rotation token of the web pool.
	poolToken string
	// vmToken is the rotation token of the VM. If it is empty, the stack has no VM.
	vmToken string
	// idleMinNodes is autoscaling.min of the idle pool, which runs no pods.
	idleMinNodes int
}

func newStack(ctx context.Context, name, project, zone, program string) (*stack, error) {
	program, err := filepath.Abs(program)
	if err != nil {
		return nil, err
	}
	s := &stack{name: name, project: project, zone: zone}
	if s.dir, err = os.MkdirTemp("", "poolshift-"+name+"-"); err != nil {
		return nil, err
	}
	projectFile := fmt.Appendf(nil, "name: poolshift\nruntime: {name: go, options: {binary: %q}}\n", program)
	if err := os.WriteFile(filepath.Join(s.dir, "Pulumi.yaml"), projectFile, 0o600); err != nil {
		return nil, err
	}
	if _, err := s.runPulumi(ctx, nil, "stack", "init", name); err != nil {
		return nil, err
	}
	s.fileHeader, err = os.ReadFile(s.configPath())
	return s, err
}

func (s *stack) configPath() string { return filepath.Join(s.dir, "Pulumi."+s.name+".yaml") }

func (s *stack) writeConfig(config stackConfig) error {
	content := fmt.Appendf(slices.Clone(s.fileHeader), `config:
  gcp:project: %q
  poolshift:cluster: {name: %s, location: %q, deletionProtection: false, autoscalingProfile: OPTIMIZE_UTILIZATION}
  poolshift:poolDefaults: {diskSizeGb: 30, drain: {soak: 15s}}
  poolshift:pools:
    web: {machineType: e2-standard-2, autoscaling: {min: 2, max: 2}, rotation: {token: %s}}
    idle:
      machineType: e2-small
      imageType: UBUNTU_CONTAINERD
      autoscaling: {min: %d, max: 2}
      taints: [{key: idle, effect: NoSchedule}]
`, s.project, s.name, s.zone, config.poolToken, config.idleMinNodes)
	if config.vmToken != "" {
		content = fmt.Appendf(content, `  poolshift:vms:
    vm:
      zone: %q
      machineType: n4-standard-2
      image: debian-cloud/debian-12
      startupScript: echo started
      rotation: {token: %s}
`, s.zone, config.vmToken)
	}
	return os.WriteFile(s.configPath(), content, 0o600)
}

// newPulumiCommand uses dir as the backend. The state holds no credentials, so the passphrase is empty.
func (s *stack) newPulumiCommand(args ...string) *exec.Cmd {
	// The command has no context: the terminal sends Ctrl-C to Pulumi, and killing Pulumi as well would leave the
	// resources that it is creating out of the state.
	command := exec.Command("pulumi", append(args, "--non-interactive")...)
	command.Dir, command.Stderr = s.dir, os.Stderr
	command.Env = append(os.Environ(),
		"PULUMI_BACKEND_URL=file://"+s.dir, "PULUMI_CONFIG_PASSPHRASE=", "PULUMI_STACK="+s.name)
	return command
}

// runPulumi runs pulumi with the additional environment variables in env. It prints and returns the standard output.
func (s *stack) runPulumi(ctx context.Context, env []string, args ...string) (string, error) {
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	var output strings.Builder
	command := s.newPulumiCommand(args...)
	command.Env, command.Stdout = append(command.Env, env...), io.MultiWriter(os.Stdout, &output)
	if err := command.Run(); err != nil {
		return output.String(), fmt.Errorf("`pulumi %s` failed (%w); see its output above", args[0], err)
	}
	return output.String(), nil
}

// deployConfig writes config and runs `pulumi up`.
func (s *stack) deployConfig(ctx context.Context, config stackConfig) error {
	if err := s.writeConfig(config); err != nil {
		return err
	}
	_, err := s.runPulumi(ctx, nil, "up", "--yes", "--skip-preview")
	return err
}

// decodePulumiOutput runs pulumi and decodes its standard output, as JSON, into result.
func (s *stack) decodePulumiOutput(result any, args ...string) error {
	output, err := s.newPulumiCommand(args...).Output()
	if err != nil {
		return fmt.Errorf("pulumi %s: %w", strings.Join(args, " "), err)
	}
	return json.Unmarshal(output, result)
}

const (
	clusterType  = "gcp:container/cluster:Cluster"
	instanceType = "gcp:compute/instance:Instance"
)

var errNotInState = errors.New("the stack's state has no resource of this type")

// decodeResourceOutputs decodes the stored outputs of the first resource of type typeToken into outputs.
func (s *stack) decodeResourceOutputs(typeToken string, outputs any) error {
	var state struct {
		Deployment struct {
			Resources []struct {
				Type    string
				Outputs json.RawMessage
			}
		}
	}
	if err := s.decodePulumiOutput(&state, "stack", "export"); err != nil {
		return err
	}
	for _, resource := range state.Deployment.Resources {
		if resource.Type == typeToken {
			return json.Unmarshal(resource.Outputs, outputs)
		}
	}
	return fmt.Errorf("%s: %w", typeToken, errNotInState)
}

// newGKEClient returns a client for the stack's cluster, with the caller's credentials.
func (s *stack) newGKEClient(ctx context.Context) (*gcp.GKEClient, error) {
	client, err := gcp.SignIn(ctx)
	if err != nil {
		return nil, err
	}
	return client.NewGKEClient(ctx, gcp.NewClusterPath(s.project, s.zone, s.name))
}

// deleteFailedCluster deletes a cluster that a failed create left out of the state. The cluster name was generated for
// this run, so no other cluster has it.
func (s *stack) deleteFailedCluster(ctx context.Context) error {
	if err := s.decodeResourceOutputs(clusterType, new(any)); !errors.Is(err, errNotInState) {
		return err
	}
	api, err := s.newGKEClient(ctx)
	if err != nil {
		return err
	}
	// The GKE API returns 403 if it was never enabled.
	if err := api.DeleteCluster(ctx); !gcp.IsNotFound(err) && !gcp.IsForbidden(err) {
		return err
	}
	return nil
}

// destroyResources deletes the stack's cloud resources, and then dir.
func (s *stack) destroyResources() error {
	fmt.Println("\n==> Destroying the stack")
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	err := s.deleteFailedCluster(ctx)
	if _, destroyErr := s.runPulumi(ctx, nil, "destroy", "--yes", "--skip-preview", "--run-program"); destroyErr != nil {
		err = destroyErr
	}
	if err != nil {
		return fmt.Errorf("%[1]w. The remaining resources are still billed. To delete them, run:\n"+
			"  gcloud container clusters delete %[2]s --project %[3]s --location %[4]s\n"+
			"  cd %[5]s && PULUMI_BACKEND_URL=file://%[5]s PULUMI_CONFIG_PASSPHRASE= "+
			"pulumi destroy --stack %[2]s --refresh --run-program",
			err, s.name, s.project, s.zone, s.dir)
	}
	return os.RemoveAll(s.dir)
}

// Package mocks runs a Pulumi program with no engine and no network, so that a unit test can check which resources
// and options it registers, and whether a change rotates a pool or a VM.
//
// Mocks run no diff and no hook. Use the sandbox to test ordering, drift and drains.
package mocks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rotationstate"
)

// GoogleProject is the mock provider's project.
const GoogleProject = "mock-project"

// Stack is a mock stack that stores the resources of its last update. The zero value is ready to use.
type Stack struct {
	// Project and Name are "project" and "stack" if unset.
	Project, Name string
	// Config holds the config as the program receives it, with JSON for structured values.
	Config map[string]string
	// SecretKeys are the config keys that hold secrets.
	SecretKeys []string
	// Now is the time at which schedules are evaluated; the current time if unset.
	Now time.Time

	stored []Resource
}

// LoadConfig replaces Config with the config in stackFile, the content of a file such as Pulumi.prod.yaml. It adds
// gcp:project if that is missing.
func (s *Stack) LoadConfig(stackFile string) error {
	var file struct{ Config map[string]json.RawMessage }
	if err := yaml.Unmarshal([]byte(stackFile), &file); err != nil {
		return fmt.Errorf("parsing the stack file: %w", err)
	}
	s.Config = map[string]string{"gcp:project": GoogleProject}
	for key, value := range file.Config {
		configValue := string(value)
		_ = json.Unmarshal(value, &configValue) // This unquotes a string, and leaves any other value as JSON.
		s.Config[key] = configValue
	}
	return nil
}

// Result describes one run of a program.
type Result struct {
	// Resources are sorted by URN.
	Resources []Resource
	// Outputs are the stack's outputs, with secrets in plaintext.
	Outputs map[string]any
	// SecretOutputs lists the names of the outputs that are secret.
	SecretOutputs []string
	// Rotated holds the keys of the pools and VMs whose name has changed since the last update.
	Rotated []string
}

// Up runs the program as an update.
func (s *Stack) Up(program pulumi.RunFunc) (*Result, error) {
	m := &monitor{project: cmp.Or(s.Project, "project"), stack: cmp.Or(s.Name, "stack"), stored: s.stored}
	result := &Result{Outputs: map[string]any{}}
	var runContext *pulumi.Context
	err := pulumi.RunErr(func(ctx *pulumi.Context) error {
		runContext = ctx
		if !s.Now.IsZero() {
			ctx = rotationstate.WithClock(ctx, s.Now)
		}
		if err := program(ctx); err != nil {
			return err
		}
		for name, input := range ctx.GetCurrentExportMap() {
			output, err := outputs.Await[any](ctx, input)
			if err != nil {
				return err
			}
			if result.Outputs[name] = output.Value; output.Secret {
				result.SecretOutputs = append(result.SecretOutputs, name)
			}
		}
		return nil
	}, pulumi.WithMocks(m.project, m.stack, m), func(info *pulumi.RunInfo) {
		info.Config, info.ConfigSecretKeys = s.Config, s.SecretKeys
	})
	if runContext != nil {
		engine.CloseRun(runContext)
	}
	result.Resources = m.listResources()
	if err != nil {
		return result, err
	}
	slices.Sort(result.SecretOutputs)
	result.Rotated, s.stored = findRotatedKeys(s.stored, result.Resources), result.Resources
	return result, nil
}

func findRotatedKeys(before, after []Resource) (keys []string) {
	oldNames := map[string]any{}
	for _, resource := range before {
		oldNames[resource.URN] = resource.Input("name")
	}
	for _, resource := range after {
		name, _ := resource.Input("name").(string)
		isUnderRotation := strings.Contains(resource.URN, rotationstate.Type+"$")
		if oldName := oldNames[resource.URN]; isUnderRotation && oldName != nil && oldName != name {
			keys = append(keys, name[:len(name)-generation.SuffixLength])
		}
	}
	slices.Sort(keys)
	return keys
}

// OfType returns the resources whose type is token, such as NodePool.
func (r *Result) OfType(token string) []Resource {
	return slices.DeleteFunc(slices.Clone(r.Resources), func(resource Resource) bool { return resource.Type != token })
}

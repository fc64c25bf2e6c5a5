package vm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rebuild"
	"github.com/poolshift/poolshift/internal/rotationstate"
	"github.com/poolshift/poolshift/internal/startup"
)

// resolveNameAfterStartup returns the VM's name. While a replaced VM is pending deletion, the output resolves only
// after the new VM's startup script has succeeded: Pulumi deletes replaced resources only after the program has
// succeeded. The name is not recorded as active until the output resolves, so the update after a failure checks again.
func (i *Instance) resolveNameAfterStartup() pulumi.StringOutput {
	return i.Resource.Name.ApplyT(func(name string) (string, error) {
		status := i.rotation.CurrentStatus()
		isPendingActivation := !status.WasActive && !status.StateUnavailable && name == status.Name
		if !isPendingActivation || *i.spec.StartupTimeout == 0 || i.spec.isDeleteFirst() {
			return name, nil
		}
		if err := i.waitForStartupScript(status); err != nil {
			return "", fmt.Errorf("VM %q: %w", i.name, err)
		}
		return name, nil
	}).(pulumi.StringOutput)
}

// inspectStartupScript reports whether the VM has a startup script, and returns the secrets in its script and metadata.
func (i *Instance) inspectStartupScript() (hasScript bool, secrets []string, err error) {
	script, scriptErr := outputs.Await[string](i.ctx, i.spec.StartupScript)
	metadata, metadataErr := outputs.Await[map[string]string](i.ctx, i.spec.Metadata)
	if script.Secret {
		secrets = append(secrets, script.Value)
	}
	if metadata.Secret {
		secrets = slices.AppendSeq(secrets, maps.Values(metadata.Value))
	}
	hasScriptKey := slices.ContainsFunc(slices.Collect(maps.Keys(metadata.Value)), startup.IsScriptKey)
	return script.Value != "" || hasScriptKey, secrets, errors.Join(scriptErr, metadataErr)
}

func (i *Instance) waitForStartupScript(status rotationstate.Status) error {
	hasScript, secrets, err := i.inspectStartupScript()
	if err != nil || !hasScript || len(status.Retired) == 0 {
		return err
	}
	client, err := gcpprovider.NewProgramClient(i.ctx, &i.ResourceState)
	if err != nil {
		return gcpprovider.IgnoreOffline(err)
	}
	return rebuild.WaitForStartupScript(i.ctx.Context(), client, rebuild.StartupOptions{
		VM:           generation.Ref{Scope: status.Scope, Name: status.Name},
		Predecessors: status.Retired,
		Timeout:      *i.spec.StartupTimeout,
		Secrets:      secrets,
		Preview:      i.ctx.DryRun(),
		Infof:        i.infof,
	})
}

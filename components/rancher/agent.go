package rancher

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/client-go/rest"

	"github.com/poolshift/poolshift/internal/controlplane"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rancher2"
)

// agentStashInputs are the inputs of the Stash that records a completed agent installation.
type agentStashInputs struct {
	ClusterID string `json:"input"`
}

// registerAgentStash registers a Stash of the registration's ID, whose hook connects the cluster to Rancher. If the
// hook fails, the Stash is not stored, so the next update retries. Once the agent runs, Rancher upgrades it.
func (c *Cluster) registerAgentStash(registration *rancher2.Cluster) (*pulumi.Stash, error) {
	hooks, err := engine.RegisterChildHook(c.ctx, agentHook, c, func(ctx context.Context, step engine.Step) error {
		if step.Preview {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, c.spec.Timeout)
		defer cancel()
		if err := c.connectToRancher(ctx, step); err != nil {
			return fmt.Errorf("%w\nThe cluster is registered but is not active in Rancher; "+
				"the next `pulumi up` tries again", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return pulumi.NewStash(c.ctx, c.name+"-agent", &pulumi.StashArgs{Input: registration.ID()}, pulumi.Parent(c),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: hooks, BeforeUpdate: hooks}))
}

// connectToRancher installs the agent, in agent mode, and waits until Rancher reports the cluster as active.
func (c *Cluster) connectToRancher(ctx context.Context, step engine.Step) error {
	inputs, err := step.DecodeInputs[agentStashInputs]()
	if err != nil {
		return err
	}
	client, err := c.newClient()
	if err != nil {
		return err
	}
	// In hosted mode Rancher installs the agent itself.
	if c.spec.Mode == Agent {
		manifest, err := client.getAgentManifest(ctx, inputs.ClusterID)
		if err != nil {
			return fmt.Errorf("fetching the agent's manifest: %w", err)
		}
		config, err := c.getRESTConfig(ctx)
		if err != nil {
			return err
		}
		if err := applyManifest(ctx, config, manifest); err != nil {
			return fmt.Errorf("applying the agent's manifest: %w", err)
		}
	}
	return client.waitUntilActive(ctx, inputs.ClusterID, func(reason string) { step.Statusf("waiting for %s", reason) })
}

// getRESTConfig returns the config for a reachable endpoint of the control plane. Call it only from the hooks of
// resources that depend on the cluster.
func (c *Cluster) getRESTConfig(ctx context.Context) (*rest.Config, error) {
	path, err := outputs.Await[string](c.ctx, c.GKE.Path)
	if err != nil {
		return nil, err
	}
	api, err := gcpprovider.NewProgramGKEClient(c.ctx, &c.GKE.ResourceState, gcp.ClusterPath(path.Value))
	if err != nil {
		return nil, err
	}
	cluster, err := api.GetCluster(ctx)
	if err != nil {
		return nil, err
	}
	return controlplane.FindEndpoint(ctx, cluster, api.Authorize)
}

package rancher

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
)

// serverManagedFields are set by Rancher or its users, and would otherwise show as diffs.
var serverManagedFields = []string{
	"labels", "annotations", "description", "agentEnvVars", "clusterAgentDeploymentCustomizations",
	"fleetAgentDeploymentCustomizations", "fleetWorkspaceName", "importedConfig",
}

// registrationInputs holds the fields that are read of a stored registration's inputs.
type registrationInputs struct {
	// GKEConfig is zero in agent mode.
	GKEConfig struct {
		ProjectID string `json:"projectId"`
		Name      string `json:"name"`
		Region    string `json:"region"`
		Zone      string `json:"zone"`
	} `json:"gkeConfigV2"`
}

// registerInRancher registers the rancher2 cluster. retryTrigger is appended to its replacement trigger.
func (c *Cluster) registerInRancher(isExisting bool, retryTrigger pulumi.Array) (*rancher2.Cluster, error) {
	args := &rancher2.ClusterArgs{Name: c.GKE.Name}
	if c.spec.Name != nil {
		args.Name = specs.ToOptionalInput(c.spec.Name)
	}
	ignoredFields := serverManagedFields
	trigger := pulumi.Array{pulumi.String(c.spec.Mode), c.GKE.Path, c.GKE.Incarnation}
	if c.spec.Mode == Hosted {
		credentialID, err := c.ensureCredential()
		if err != nil {
			return nil, err
		}
		args.GkeConfigV2 = c.buildImportConfig(credentialID)
		// Rancher rejects any update of an imported cluster with status 422. So a change to the cluster's identity or
		// credential replaces the registration, and other changes are ignored.
		ignoredFields = append([]string{"name", "gkeConfigV2"}, serverManagedFields...)
		trigger = append(trigger, credentialID)
	}
	beforeCreate, err := engine.RegisterChildHook(c.ctx, checkHook, c, func(ctx context.Context, step engine.Step) error {
		return c.checkBeforeRegistering(ctx, step, isExisting)
	})
	if err != nil {
		return nil, err
	}
	beforeUpdate, err := engine.RegisterChildHook(c.ctx, updateHook, c, c.rejectUpdateAfterTimeout)
	if err != nil {
		return nil, err
	}
	// The SDK adds a child to its component asynchronously, so a dependency on c.GKE alone may miss a pool.
	dependencies := []pulumi.Resource{c.GKE}
	for _, pool := range c.GKE.Pools {
		dependencies = append(dependencies, pool.Resource)
	}
	return rancher2.NewCluster(c.ctx, c.name, args, c.getChildOptions(),
		pulumi.IgnoreChanges(ignoredFields), pulumi.ReplacementTrigger(append(trigger, retryTrigger...)),
		// Rancher rejects a second registration of a cluster. Deleting a registration does not delete the GKE cluster.
		pulumi.DeleteBeforeReplace(true),
		// The registration becomes active only once there are nodes to run the agent.
		pulumi.DependsOn(dependencies),
		pulumi.Timeouts(&pulumi.CustomTimeouts{Create: c.spec.Timeout.String()}),
		pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: beforeCreate, BeforeUpdate: beforeUpdate}),
	)
}

// retryPrefix starts an item of the registration's replacement trigger, and is a stored format.
const retryPrefix = "instead of "

// computeRetryTrigger returns the last items of the replacement trigger. The plugin stores a registration whose create
// timed out, and the engine would complete it with an update, which Rancher rejects. A registration that has never been
// active has no data to lose, so an item with its ID forces a replacement. Later updates keep that item, because
// removing it would force another replacement.
func (c *Cluster) computeRetryTrigger() (pulumi.Array, error) {
	if len(c.stored.InitErrors) > 0 {
		client, err := c.newClient()
		if err != nil {
			return nil, err
		}
		cluster, err := client.getCluster(c.ctx.Context(), c.stored.ID)
		if err != nil && !errors.Is(err, statusError(http.StatusNotFound)) {
			return nil, err
		}
		if !cluster.hasBeenActive() {
			return pulumi.Array{pulumi.String(retryPrefix + c.stored.ID)}, nil
		}
	}
	items, _ := c.stored.ReplacementTrigger.([]any)
	for _, item := range items {
		if text, _ := item.(string); strings.HasPrefix(text, retryPrefix) {
			return pulumi.Array{pulumi.String(text)}, nil
		}
	}
	return nil, nil
}

// rejectUpdateAfterTimeout handles a registration whose create timed out and that has become active since. It may be in
// use, so it is not replaced.
func (c *Cluster) rejectUpdateAfterTimeout(context.Context, engine.Step) error {
	if len(c.stored.InitErrors) == 0 {
		return nil
	}
	return errors.New("creating the registration timed out, but the cluster has joined Rancher since; " +
		"run `pulumi up --refresh` once to update the state")
}

// checkBeforeRegistering fails within seconds on errors that the provider would report only after its full timeout.
func (c *Cluster) checkBeforeRegistering(ctx context.Context, step engine.Step, isExisting bool) error {
	client, err := newClientForProvider(step.Provider())
	if err != nil {
		return err
	}
	serverVersion, err := client.getServerVersion(ctx)
	if err != nil {
		return err
	}
	if err := c.spec.checkPluginVersion(serverVersion); err != nil {
		return err
	}
	if isExisting && c.spec.Mode == Hosted {
		if err := c.checkExistingCluster(ctx); err != nil {
			return err
		}
	}
	if step.Preview {
		return nil
	}
	return c.waitForCleanup(ctx, step)
}

// checkPluginVersion rejects a plugin that is too old for serverVersion. It accepts any plugin if serverVersion cannot
// be parsed, as for a development build.
func (s Spec) checkPluginVersion(serverVersion string) error {
	server, _ := version.ParseGeneric(serverVersion)
	for _, rule := range []struct {
		applies               bool
		fromServer, minPlugin string
		limitation            string
	}{
		{true, "2.12", "10.0.0", "is incompatible with"},
		{s.Mode == Hosted && s.CredentialID == nil, "2.13", "11.1.0", "cannot create a credential on"},
	} {
		if rule.applies && server != nil && server.AtLeast(version.MustParseGeneric(rule.fromServer)) &&
			version.MustParseSemantic(s.PluginVersion).LessThan(version.MustParseSemantic(rule.minPlugin)) {
			return fmt.Errorf("pluginVersion: %s %s Rancher %s; remove pluginVersion to use the default, %s",
				s.PluginVersion, rule.limitation, serverVersion, rancher2.Version)
		}
	}
	return nil
}

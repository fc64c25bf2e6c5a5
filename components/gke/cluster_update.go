package gke

import (
	"context"
	"errors"
	"sync"

	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/addons"
	"github.com/poolshift/poolshift/internal/controlplane"
	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/retry"
)

// handleUpdate runs before the provider changes the cluster in place, in previews too.
func (r *clusterRegistration) handleUpdate(ctx context.Context, step engine.Step) error {
	sentInputs := gkepolicy.SelectSentInputs(r.stored.resource.Inputs, step.OldOutputs, step.Inputs)
	sent, sentErr := engine.DecodeProperties[clusterInputs](sentInputs)
	desired, inputsErr := step.DecodeInputs[clusterInputs]()
	oldOutputs, outputsErr := step.DecodeOldOutputs[clusterOutputs]()
	if err := errors.Join(sentErr, inputsErr, outputsErr); err != nil {
		return err
	}
	api, err := gcpprovider.NewHookGKEClient(ctx, step, gcp.ClusterPath(step.ID))
	if err != nil {
		return err
	}
	cluster, err := waitForIdleCluster(ctx, step, api)
	if err != nil {
		return err
	}
	update := gkepolicy.ClusterUpdate{
		Cluster: cluster, CreateFailed: len(r.stored.resource.InitErrors) > 0, Sent: sent.toSettings(),
	}
	err = gkepolicy.CheckClusterUpdate(update, func(addon addons.Addon) ([]string, error) {
		config, err := controlplane.FindEndpoint(ctx, cluster, api.Authorize)
		if err != nil {
			return nil, err
		}
		return addon.FindDependents(ctx, config)
	})
	if err != nil {
		return err
	}
	previous := r.stored.inputs.toSettings()
	// The stored inputs may omit a key that the cluster has; see buildEncryptionInputs.
	previous.SecretsKMSKey = &oldOutputs.DatabaseEncryption.KeyName
	for _, warning := range gkepolicy.ListUpdateWarnings(previous, desired.toSettings()) {
		step.Warnf("%s", warning)
	}
	return nil
}

// waitForIdleCluster returns the cluster. Except in a preview, it first waits until no operation is running on the
// cluster, because the provider would not retry.
func waitForIdleCluster(
	ctx context.Context, step engine.Step, api *gcp.GKEClient,
) (cluster *gkeapi.Cluster, err error) {
	const condition = "GKE to finish another operation on the cluster"
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	logStatus := sync.OnceFunc(func() { step.Statusf("waiting for %s", condition) })
	err = retry.PollUntil(ctx, func() (string, error) {
		if cluster, err = api.GetCluster(ctx); err != nil || step.Preview || !gcp.IsOperationRunning(cluster.Status) {
			return "", err
		}
		logStatus()
		return condition, nil
	})
	return cluster, err
}

// restoreDNSEndpoint runs after an update. From 8.9.0 on, pulumi-gcp disables the DNS endpoint whenever it sends the
// authorized networks, because Poolshift enables that endpoint outside the provider.
func (r *clusterRegistration) restoreDNSEndpoint(ctx context.Context, step engine.Step) error {
	if step.Preview || !*r.spec.DNSEndpoint {
		return nil
	}
	return setDNSEndpoint(ctx, step, step.Provider(), gcp.ClusterPath(step.ID), true)
}

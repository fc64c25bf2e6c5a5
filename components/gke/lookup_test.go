package gke_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/gcp/gcptest"
	"github.com/poolshift/poolshift/internal/gcpprovider"
)

const (
	locationRoute = "GET container.googleapis.com/v1/projects/mock-project/locations/europe-west1"
	clusterRoute  = locationRoute + "/clusters/prod"
)

// injectFakeAPI returns a program whose Google API calls get responses, which holds JSON by route. Any other call gets
// status 404.
func injectFakeAPI(responses map[string]string, program pulumi.RunFunc) pulumi.RunFunc {
	mux := http.NewServeMux()
	for route, response := range responses {
		mux.Handle(route, gcptest.RespondJSON(response))
	}
	return func(ctx *pulumi.Context) error {
		return program(gcpprovider.WithTransport(ctx, gcptest.NewTransport(mux)))
	}
}

func TestExistingClusterOutputsAreReadFromGKE(t *testing.T) {
	responses := map[string]string{clusterRoute: `{
		"endpoint": "192.0.2.9", "masterAuth": {"clusterCaCertificate": "Y2E="},
		"networkConfig": {"network": "networks/vpc", "subnetwork": "subnetworks/nodes"},
		"workloadIdentityConfig": {"workloadPool": "mock-project.svc.id.goog"},
		"controlPlaneEndpointsConfig": {
			"dnsEndpointConfig": {"endpoint": "prod.gke.example", "allowExternalTraffic": true}}}`}
	result, err := new(mocks.Stack).Up(injectFakeAPI(responses, func(ctx *pulumi.Context) error {
		cluster, err := gke.NewCluster(ctx, "main", &gke.ClusterArgs{
			Name: pulumi.String("prod"), Location: pulumi.String("europe-west1"), Existing: true,
		})
		if err != nil {
			return err
		}
		ctx.Export("access", pulumi.StringArray{
			cluster.Endpoint, cluster.CACertificate, cluster.DNSEndpoint, cluster.Network, cluster.Subnetwork,
			cluster.WorkloadPool,
		})
		ctx.Export("kubeconfig", cluster.Kubeconfig)
		return nil
	}))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"192.0.2.9", "Y2E=", "prod.gke.example", "networks/vpc", "subnetworks/nodes", "mock-project.svc.id.goog",
	}, result.Outputs["access"])
	assert.Contains(t, result.Outputs["kubeconfig"], "server: https://prod.gke.example")
	assert.Equal(t, []string{"kubeconfig"}, result.SecretOutputs)
}

func TestRotationKeepsAutoUpgradedVersion(t *testing.T) {
	newProgram := func(machineType string) pulumi.RunFunc {
		return newPoolProgram(func(args *gke.NodePoolArgs) {
			args.MachineType, args.Version = pulumi.String(machineType), pulumi.String("1.33.1-gke.100")
			args.Drain.Enabled = new(false) // Otherwise the new pool's size needs further lookups.
		})
	}
	var stack mocks.Stack
	result, err := stack.Up(injectFakeAPI(nil, newProgram("e2-standard-4")))
	require.NoError(t, err)
	oldPool := result.OfType(mocks.NodePool)[0]
	assert.Equal(t, "1.33.1-gke.100", oldPool.Input("version"))

	responses := map[string]string{
		clusterRoute: fmt.Sprintf(`{"currentMasterVersion": "1.34.2-gke.300", "locations": ["europe-west1-b"],
			"nodePools": [{"name": %q, "version": "1.33.5-gke.200"}]}`, oldPool.Input("name")),
		locationRoute + "/serverConfig": `{"validNodeVersions": ["1.34.2-gke.300", "1.33.5-gke.200"]}`,
	}
	result, err = stack.Up(injectFakeAPI(responses, newProgram("e2-standard-8")))
	require.NoError(t, err)
	assert.Equal(t, []string{"web"}, result.Rotated)
	assert.Equal(t, "1.33.5-gke.200", result.OfType(mocks.NodePool)[0].Input("version"))
}

package gke

import (
	"reflect"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gkeapi "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
	"github.com/poolshift/poolshift/internal/gkepolicy"
	"github.com/poolshift/poolshift/internal/rollout"
)

// These tests decode what the components register, so they fail for a JSON tag or a type token that the provider's SDK
// does not use.

const testKMSKey = "projects/acme-keys/locations/europe-west1/keyRings/ring/cryptoKeys/key"

// deployClusterTwice runs NewCluster in two updates, and returns the component and the prior state of the second.
func deployClusterTwice(t *testing.T, args ClusterArgs) (*Cluster, *priorstate.ComponentState) {
	t.Helper()
	args.Name, args.Location = pulumi.String("prod"), pulumi.String("europe-west1")
	args.Network = ClusterNetwork{Network: pulumi.String("vpc"), Subnetwork: pulumi.String("nodes")}
	var stack mocks.Stack
	var cluster *Cluster
	var prior *priorstate.ComponentState
	for range 2 {
		prior = new(priorstate.ComponentState)
		_, err := stack.Up(func(ctx *pulumi.Context) (err error) {
			cluster, err = NewCluster(ctx, "main", &args, prior.NewOptionForType(ClusterType))
			return err
		})
		require.NoError(t, err)
	}
	return cluster, prior
}

// assertAllFieldsSet fails for each field of value, at any depth, that has its zero value. So a test that calls it
// also covers the fields that are added later.
func assertAllFieldsSet(t *testing.T, path string, value reflect.Value) {
	t.Helper()
	if !assert.False(t, value.IsZero(), "%s was not decoded", path) {
		return
	}
	if value.Kind() == reflect.Slice {
		value = value.Index(0)
	}
	if value = reflect.Indirect(value); value.Kind() == reflect.Struct {
		for i := range value.NumField() {
			assertAllFieldsSet(t, path+"."+value.Type().Field(i).Name, value.Field(i))
		}
	}
}

func TestStoredClusterIsDecoded(t *testing.T) {
	enabled := map[string]any{"enabled": true}
	_, prior := deployClusterTwice(t, ClusterArgs{
		RegistryProjects: []string{"acme-images"},
		Version:          pulumi.String("1.34"), PrivateEndpoint: true, BinaryAuthorization: true, GatewayAPI: true,
		AuthorizedNetworks: pulumi.ToStringArray([]string{"10.0.0.0/8"}),
		SecretsKMSKey:      pulumi.String(testKMSKey),
		RBACSecurityGroup:  pulumi.String("gke-security-groups@example.com"),
		NotificationTopic:  pulumi.String("projects/acme/topics/gke"),
		AutoscalingProfile: ProfileOptimizeUtilization, CloudDNS: true,
		Addons: Addons{FilestoreCSI: true, DNSCache: true, Backup: true, HorizontalPodAutoscaling: new(false)},
		ExtraFields: map[string]any{
			"description": "production", "enableIntranodeVisibility": true,
			"nodePoolDefaults": map[string]any{"nodeConfigDefaults": map[string]any{
				"gcfsConfig": enabled, "containerdConfig": map[string]any{"privateRegistryAccessConfig": enabled},
			}},
		},
	})
	stored, err := decodeStoredCluster(prior)
	require.NoError(t, err)

	assertAllFieldsSet(t, "inputs", reflect.ValueOf(stored.inputs))
	assert.Equal(t, gkepolicy.ClusterSettings{
		DNSCache: new(true), ShieldedNodes: new(true), IntranodeVisibility: new(true), ImageStreaming: new(true),
		PrivateRegistryAccess: new(true),
		PersistentDiskCSI:     new(true), FilestoreCSI: new(true), GCSFuseCSI: new(false), HTTPLoadBalancing: new(true),
		GatewayAPI:               new(true),
		HorizontalPodAutoscaling: new(false), VerticalPodAutoscaling: new(false), Backup: new(true),
		ConfigConnector: new(false),
		PrivateEndpoint: true, BinaryAuthorization: true, AuthorizedNetworks: []string{"10.0.0.0/8"},
		SecretsKMSKey: new(testKMSKey), RBACSecurityGroup: new("gke-security-groups@example.com"), MinVersion: "1.34",
		DNSConfig: map[string]any{"clusterDns": "CLOUD_DNS", "clusterDnsScope": "CLUSTER_SCOPE"},
	}, stored.inputs.toSettings())
	assert.Equal(t, gkepolicy.ClusterCreate{
		Name: "prod", Location: "europe-west1", Network: "vpc", ControlPlaneRange: "172.16.0.0/28",
		Description: "production", PreviousCACertificate: new("Y2E="),
	}, (&clusterRegistration{stored: stored}).describeCreate(stored.inputs))

	assertAllFieldsSet(t, "outputs", reflect.ValueOf(stored.outputs))
	assert.Equal(t, clusterOutputs{
		Name:               "prod",
		DatabaseEncryption: databaseEncryption{State: "ENCRYPTED", KeyName: testKMSKey},
		LoggingConfig:      componentsBlock{[]string{CollectSystemComponents, CollectWorkloads}},
		MonitoringConfig:   componentsBlock{[]string{CollectSystemComponents}},
	}, stored.outputs)

	require.NotNil(t, stored.account)
	assert.Regexp(t, `^nodes-.*@mock-project\.iam\.gserviceaccount\.com$`, stored.account.Email)
	assert.Equal(t, mocks.GoogleProject, stored.account.Project)
	assert.ElementsMatch(t, []string{mocks.GoogleProject, "acme-images"}, stored.account.RegistryGrants)
}

func TestStoredPoolIsDecoded(t *testing.T) {
	machineType := pulumi.String("e2-standard-4")
	cluster, _ := deployClusterTwice(t, ClusterArgs{Pools: map[string]PoolSpec{
		"fixed": {
			MachineType: machineType, NodeCount: new(2), Zones: pulumi.ToStringArray([]string{"europe-west1-b"}),
			Taints: []Taint{{Key: "team", Value: "search", Effect: NoSchedule}}, PodRange: pulumi.String("pods"),
		},
		"zonal": {MachineType: machineType, Autoscaling: &Autoscaling{Max: 3}},
		"total": {MachineType: machineType, Autoscaling: &Autoscaling{TotalMax: 7}},
	}})
	decodePool := func(key string) storedPool {
		pool := cluster.Pools[key]
		stored, err := pool.getStoredPool(pool.rotation.CurrentStatus().Existing)
		require.NoError(t, err)
		assert.Equal(t, stored.inputs, stored.outputs)
		return stored
	}

	fixed := decodePool("fixed")
	require.NotNil(t, fixed.readyMarker)
	assert.Equal(t, fixed.readyMarker.Pool, fixed.inputs.Name)
	assert.Equal(t, "e2-standard-4", fixed.inputs.NodeConfig.MachineType)
	assert.Equal(t, rollout.MutableSettings{
		Zones: []string{"europe-west1-b"}, Labels: map[string]string{PoolLabel: "fixed"},
		Taints: toKubernetesTaints([]Taint{{Key: "team", Value: "search", Effect: NoSchedule}}),
		Limit:  capacity.NewLimit(new(2), nil),
	}, fixed.inputs.toShape())

	zonal, total := decodePool("zonal").inputs, decodePool("total").inputs
	assert.Equal(t, capacity.NewLimit(nil, &gkeapi.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 3}),
		zonal.toShape().Limit)
	require.Equal(t, capacity.NewLimit(nil, &gkeapi.NodePoolAutoscaling{Enabled: true, TotalMaxNodeCount: 7}),
		total.toShape().Limit)

	// No single pool can set every field.
	merged := fixed.inputs
	merged.Autoscaling = zonal.Autoscaling
	merged.Autoscaling.TotalMaxNodeCount = total.Autoscaling.TotalMaxNodeCount
	assertAllFieldsSet(t, "pool", reflect.ValueOf(merged))
}

func TestSandboxRuntimeIsDecoded(t *testing.T) {
	spec := PoolSpec{MachineType: pulumi.String("e2-standard-4"), ExtraFields: map[string]any{
		"nodeConfig": map[string]any{"sandboxConfig": map[string]any{"sandboxType": "GVISOR"}},
	}}
	require.NoError(t, spec.Validate())
	assert.Equal(t, "gvisor", spec.getSandboxRuntime())
	assert.Empty(t, PoolSpec{}.getSandboxRuntime())
}

func TestIsManagedClusterURN(t *testing.T) {
	for _, test := range []struct {
		qualifiedType string
		expected      bool
	}{
		{ClusterType + "$" + mocks.Cluster, true},
		{"acme:index:Platform$" + ClusterType + "$" + mocks.Cluster, true},
		{mocks.Cluster, false},
		{"acme:index:Platform$" + mocks.Cluster, false},
		{ClusterType + "$" + NodeAccountType, false},
	} {
		t.Run(test.qualifiedType, func(t *testing.T) {
			assert.Equal(t, test.expected, isManagedClusterURN("urn:pulumi:dev::app::"+test.qualifiedType+"::main"))
		})
	}
}

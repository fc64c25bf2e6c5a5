package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// setNewProjectQuotas sets low quotas. SSD_TOTAL_GB is the value that users report for a new project.
func setNewProjectQuotas(s *stack) {
	limits := map[string]float64{"SSD_TOTAL_GB": 250, "DISKS_TOTAL_GB": 2048, "CPUS": 24, "IN_USE_ADDRESSES": 4}
	for metric, limit := range limits {
		s.env.Cloud.SetQuota(metric, limit)
	}
}

func TestDevStackLifecycle(t *testing.T) {
	t.Parallel()
	dev := readStackFile(t, "../../Pulumi.dev.yaml")
	s := startStack(t, dev, withStackName("dev"))
	setNewProjectQuotas(s)
	requireOutputContains(t, s.pulumi.runCommand("up", "--yes"), gcpTypePrefix)
	cluster := s.cloud.getCluster()
	assert.Len(t, cluster.NodePools, 1, "the default pool is removed")
	assert.False(t, cloud.IsAddressAllowed(cluster, cloud.CallerAddress), "the IP endpoint rejects the caller")
	s.requireNoChanges("--refresh")

	outputs := s.pulumi.getOutputs()
	assert.Equal(t, cluster.Endpoint, outputs.Endpoint)
	assert.Equal(t, cluster.MasterAuth.ClusterCaCertificate, outputs.CACertificate)
	assert.Equal(t, cluster.NetworkConfig.Network, outputs.Network)
	assert.Equal(t, cluster.NetworkConfig.Subnetwork, outputs.Subnetwork)
	assert.Equal(t, testenv.DefaultProject+".svc.id.goog", outputs.WorkloadPool)
	assert.Contains(t, outputs.Kubeconfig, "https://"+outputs.DNSEndpoint)
	kubeconfig := outputs.Kubeconfig
	kubeconfigPath := s.shell.writeFile("kubeconfig", []byte(kubeconfig))
	selector := labels.FormatLabels(outputs.Pools["web"].NodeSelector)
	requireNodesReady(t, s.kube.runKubectl("--kubeconfig", kubeconfigPath, "get", "nodes", "-l", selector))
	const authPlugin = "gke-gcloud-auth-plugin"
	assert.Contains(t, kubeconfig, authPlugin)
	assert.NotContains(t, s.pulumi.runCommand("stack", "export"), authPlugin, "the kubeconfig is a secret")

	// The DNS endpoint, which is the only route to the control plane, is disabled outside Pulumi.
	s.env.Cloud.EditCluster(disableDNSEndpoint)
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 2})
	dev += "      serviceAccount: " + testenv.NodeAccount + "\n"
	s.setConfig(dev)
	requireOutputContains(t, s.pulumi.runCommand("up", "--yes"), "web rotates: serviceAccount: nodes-",
		"enables the cluster's DNS endpoint")
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents(),
		"the new pool is created before the old one is deleted")
	assertMinReadyPods(t, observer, map[string]int{"app": 1})
	assert.Equal(t, kubeconfig, s.pulumi.getOutputs().Kubeconfig)
	s.requireNoChanges("--refresh")

	for _, path := range []string{"pools.web.metadata.key", "pools.web.labels.key", "pools.web.resourceLabels.key"} {
		s.pulumi.runCommand("config", "set", "--secret", "--path", "poolshift:"+path, secretValue+"-"+secretValue)
	}
	logs := s.pulumi.runCommand("up", "--yes", "--diff") + s.pulumi.runUp("--refresh", "--diff")
	assert.Equal(t, secretValue+"-"+secretValue, s.cloud.requirePool("web").Config.Metadata["key"])
	assert.NotContains(t, logs+s.pulumi.runCommand("stack", "export"), secretValue)
	s.setConfig(dev)
	s.pulumi.runUp()
	s.cloud.discardWrites()

	allOptions := strings.Replace(dev, "    deletionProtection: false\n", `    deletionProtection: false
    authorizedNetworks: [198.51.100.0/24, 203.0.113.0/24]
    dnsEndpoint: false
    releaseChannel: stable
    labels: {team: web}
    maintenance: {start: "02:00", duration: 12h, days: [sat, sun],
      exclusions: {sale: {start: 2027-11-20, end: 2027-11-30}}}
    addons: {verticalPodAutoscaling: true, gcsFuseCsi: true, filestoreCsi: true, backup: true}
    logging: [APISERVER, WORKLOADS, SYSTEM_COMPONENTS]
    monitoring: [SYSTEM_COMPONENTS, DEPLOYMENT, POD, HPA]
    autoscalingProfile: OPTIMIZE_UTILIZATION
    notificationTopic: projects/p/topics/t
    securityPosture: ENTERPRISE
    cloudDns: true
    secretsKmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k
    binaryAuthorization: true
    rbacSecurityGroup: gke-security-groups@example.com
    costAllocation: true
    gatewayApi: true
`, 1)
	s.setConfig(allOptions)
	s.pulumi.runCommand("up", "--yes")
	assert.Equal(t, []string{"create " + apiKind}, slices.Compact(s.cloud.takeLifecycleEvents()),
		"the cluster's options change in place")
	s.requireNoChanges("--refresh")

	s.setConfig(allOptions + "      rotation: {token: by-ip}\n")
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents(),
		"with the DNS endpoint disabled, an authorized network is sufficient")

	s.kube.deployApps(load.App{Name: "blocked", Replicas: 2, MaxUnavailable: "0"})
	s.setConfig(strings.Replace(allOptions, "name: dev\n", "name: dev\n    privateNodes: false\n", 1))
	s.pulumi.runCommand("up", "--yes")
	assert.Equal(t, []string{"delete pool", "delete cluster", "create cluster", "delete pool", "create pool"},
		s.cloud.takeLifecycleEvents(), "an unprotected cluster can be replaced")

	s.kube.deployApps(load.App{Name: "blocked", Replicas: 2, MaxUnavailable: "0"})
	s.cloud.setFault(cloud.DeleteFails, true)
	s.pulumi.requireError(destroyArgs, "is not allowed")
	s.cloud.setFault(cloud.DeleteFails, false)
	s.pulumi.runCommand(destroyArgs...)
	assert.Empty(t, s.env.Cloud.Clusters())
	assert.NotContains(t, s.cloud.takeLifecycleEvents(), "delete "+apiKind)
}

func TestProdStackIsProtected(t *testing.T) {
	t.Parallel()
	prod := readStackFile(t, "../../Pulumi.prod.yaml")
	s := startStack(t, prod, withStackName("prod"), withoutKubernetes)
	setNewProjectQuotas(s)
	s.pulumi.requireUpError("no cluster has been created",
		"SSD_TOTAL_GB in europe-west1 has 250 left; the pools need 600, and 1200 while they all rotate: "+
			"ask Google to raise it by 950")
	assert.Empty(t, s.env.Cloud.Clusters())
	s.env.Cloud.SetQuota("SSD_TOTAL_GB", 600)
	requireOutputContains(t, s.pulumi.runUp(), "but not for rotating them together", "CPUS in europe-west1 has 24 left")
	assert.Len(t, s.env.Cloud.Pools(), 3)
	assert.NotEmpty(t, s.pulumi.getOutputs().Pools["web"].NextRotation)
	s.requireNoChanges("--refresh")

	s.pulumi.requireError(destroyArgs, "protect")
	for _, edited := range []string{
		strings.Replace(prod, "name: prod", "name: production", 1),
		strings.Replace(prod, "name: prod", "name: prod\n    privateNodes: false", 1),
		testenv.FormatStackFile(),
	} {
		s.setConfig(edited)
		s.pulumi.requireUpError("protect")
	}
	assert.Empty(t, s.cloud.takeWrites())
	s.setConfig(prod)
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites())
}

func TestInvalidConfigRegistersNoResources(t *testing.T) {
	t.Parallel()
	const pools = "a-key-that-is-far-too-long-for-a-pool: {machineType: e2-small}, web: {machinetyp: e2-small}"
	s := startStack(t, testenv.FormatAttachedStackFile(zone, pools), withoutKubernetes)
	output := s.pulumi.requirePreviewError("at most 25",
		`poolshift:pools.web.machinetyp: unknown key; did you mean "machineType"?`)
	assert.NotContains(t, output, gcpTypePrefix)
}

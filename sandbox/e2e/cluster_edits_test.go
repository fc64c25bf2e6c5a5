package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// getResourcePath returns the part of a self link from "projects/" on.
func getResourcePath(link string) string {
	_, path, _ := strings.Cut(link, "projects/")
	return "projects/" + path
}

func TestClusterBecomesExistingWithoutWrites(t *testing.T) {
	t.Parallel()
	s := startStack(t, formatClusterConfig("", formatVMsEntry(formatVM("machineType: e2-small"))), withoutKubernetes)
	s.pulumi.runUp()
	s.cloud.discardWrites()
	vm := formatVM("machineType: e2-small, subnetwork: " + getResourcePath(s.cloud.requireSubnet("vms").SelfLink))
	attached := formatClusterConfig("existing: true", formatVMsEntry(vm))

	s.assertConfigRejected(formatClusterConfig("existing: true"), "cluster.existing",
		"would delete the cluster and its network")
	rejection := s.assertConfigRejected(attached, "cluster.existing", "would delete the cluster and its network")
	s.pulumi.requireUpError("cluster.existing")
	// The first attempt must not leave state that lets the second one pass.
	s.pulumi.requireUpError("would delete the cluster and its network")
	s.pulumi.runSuggestedCommands(rejection)
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "the cluster, its network, its pool and the VM are unchanged")
	s.requireNoChanges("--refresh")

	s.pulumi.runCommand(destroyArgs...)
	assert.Len(t, s.env.Cloud.Clusters(), 1)
	assert.Len(t, cloud.ListResources[compute.Router](s.env.Cloud), 2)
}

func TestClusterEdits(t *testing.T) {
	t.Parallel()
	const key = "secretsKmsKey: projects/p/locations/l/keyRings/r/cryptoKeys/k"
	const settings = "authorizedNetworks: [198.51.100.0/24], " + key
	s := startStack(t, formatClusterConfig(settings))
	s.pulumi.runUp()
	s.cloud.discardWrites()
	createdAccount := s.pulumi.getOutputs().NodeServiceAccount

	const warningLabel = "warning"
	const riskyOptions = "dnsEndpoint: false, registryAccess: false, binaryAuthorization: true, version: '1.35', " +
		"addons: {horizontalPodAutoscaling: false, persistentDiskCsi: false}"
	s.assertConfigAccepted(formatClusterConfig(riskyOptions, "poolshift:network: {nat: false}"), warningLabel,
		"the DNS endpoint will be disabled", "lose access to the control plane's IP endpoint", "Artifact Registry",
		"Binary Authorization",
		"cannot be undone", "HorizontalPodAutoscalers", "keep the old key enabled", "lose outbound internet access")
	output := s.assertConfigAccepted(formatClusterConfig(settings + ", labels: {team: web}, addons: {backup: true}"))
	assert.NotContains(t, output, warningLabel)

	_, err := s.kube.getClient().NetworkingV1().Ingresses("default").Create(t.Context(), &networkingv1.Ingress{
		Name: "shop",
		Spec: networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{
			Service: &networkingv1.IngressServiceBackend{Name: "shop", Port: networkingv1.ServiceBackendPort{Number: 80}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.CurrentMasterVersion = "1.36.1-gke.100" })
	s.assertConfigRejected(formatClusterConfig(settings+", addons: {httpLoadBalancing: false}"),
		"addons.httpLoadBalancing", "Ingress default/shop")

	dnsCacheConfig := formatClusterConfig(settings + ", addons: {dnsCache: true}")
	s.assertConfigRejected(dnsCacheConfig, "addons.dnsCache", "recreate every node", "pulumi refresh")
	s.pulumi.requireUpError("addons.dnsCache")
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) { cluster.AddonsConfig.DnsCacheConfig.Enabled = true })
	s.assertConfigAccepted(formatClusterConfig(settings + ", labels: {team: web}"))
	s.assertConfigRejected(formatClusterConfig(settings+", addons: {backup: true}"),
		"addons.dnsCache: it is true on the cluster")
	s.setConfig(formatClusterConfig(settings))
	s.pulumi.requireError(slices.Concat(upArgs, []string{"--refresh", "--run-program"}), "addons.dnsCache")
	s.setConfig(dnsCacheConfig)
	s.pulumi.runCommand("refresh", "--yes", "--skip-preview")
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "the config adopts a manual change")

	const accountOptionPrefix = settings + ", addons: {dnsCache: true}, nodeServiceAccount: "
	s.assertConfigAccepted(formatClusterConfig(accountOptionPrefix+testenv.NodeAccount),
		"is deleted once the pools that use it have rotated")
	s.pulumi.runSuggestedCommands(s.assertConfigRejected(formatClusterConfig(accountOptionPrefix+createdAccount),
		"nodeServiceAccount", "would delete"))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "the account and its roles are kept, and no pool rotates")
}

func TestNodeAccountIsDeletedAfterItsPools(t *testing.T) {
	t.Parallel()
	formatConfig := func(account string) string {
		return strings.Replace(testenv.FormatAttachedStackFile(zone, "web: {machineType: e2-small, drain: {enabled: false}}"),
			testenv.NodeAccount, account, 1)
	}
	s := startStack(t, formatConfig(""), withoutKubernetes)
	s.pulumi.runUp()
	s.cloud.discardWrites()

	s.setConfig(formatConfig(testenv.NodeAccount))
	s.cloud.setFault(cloud.DeleteFails, true)
	s.pulumi.requireUpError("is not allowed")
	assert.Equal(t, []string{"pool"}, s.cloud.takeWrittenKinds(), "the old pool keeps its account and roles")
	s.cloud.setFault(cloud.DeleteFails, false)
	s.pulumi.runUp()
	assert.Equal(t, []string{"delete pool", "delete service-account"}, s.cloud.takeLifecycleEvents())
}

func TestNetworkEdits(t *testing.T) {
	t.Parallel()
	formatConfig := func(network string) string {
		return testenv.FormatStackFile("poolshift:network: {"+network+"}", formatVMsEntry(formatVM("machineType: e2-small")))
	}
	s := startStack(t, formatConfig("vmRanges: {europe-north2: 10.128.0.0/24}"), withoutKubernetes)
	s.pulumi.runUp()
	s.setConfig(formatConfig("vmRanges: {europe-north2: 10.128.0.0/20}"))
	s.cloud.discardWrites()
	s.pulumi.runUp()
	subnet := s.cloud.requireSubnet("vms")
	assert.Equal(t, "10.128.0.0/20", subnet.IpCidrRange)
	assert.Equal(t, []string{"subnet"}, s.cloud.takeWrittenKinds(), "a range is widened in place")

	s.setConfig(formatConfig("vmRanges: {europe-north2: 10.129.0.0/20}"))
	s.pulumi.requireUpError("vmRanges.europe-north2", "can only be widened")
	network := cloud.ListResources[compute.Network](s.env.Cloud)[0]
	existing := formatConfig("existing: {network: " + network.Name + ", subnetwork: " + subnet.Name + "}")
	s.pulumi.runSuggestedCommands(s.assertConfigRejected(existing, "existing", "would delete"))
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "the network and the VM are unchanged")
}

package cloud

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	container "google.golang.org/api/container/v1"
)

// A GKE response differs from the request: GKE adds blocks, renames values and reorders lists. This file follows the
// responses of GKE 1.34 and 1.35 that the Config Connector project has recorded for its tests.

// componentOrder is the order of logging and monitoring components in those responses. They do not include the control
// plane components, so the position of the last three is an assumption.
var componentOrder = []string{
	"SYSTEM_COMPONENTS", "WORKLOADS", "STORAGE", "HPA", "POD", "DAEMONSET", "DEPLOYMENT", "STATEFULSET", "CADVISOR",
	"KUBELET", "DCGM", "JOBSET", "SCHEDULER", "CONTROLLER_MANAGER", "APISERVER",
}

// clusterResponseDefaults holds the values that a response has for the fields that the stored cluster does not set.
const clusterResponseDefaults = `{
	"addonsConfig": {"kubernetesDashboard": {"disabled": true}, "networkPolicyConfig": {"disabled": true}},
	"autopilot": {},
	"autoscaling": {
		"autoscalingProfile": "BALANCED",
		"autoprovisioningNodePoolDefaults": {
			"imageType": "COS_CONTAINERD",
			"serviceAccount": "default",
			"management": {"autoRepair": true, "autoUpgrade": true}
		}
	},
	"binaryAuthorization": {},
	"databaseEncryption": {"state": "DECRYPTED"},
	"ipAllocationPolicy": {"podCidrOverprovisionConfig": {}},
	"loggingService": "logging.googleapis.com/kubernetes",
	"masterAuth": {"clientCertificateConfig": {}},
	"monitoringConfig": {"advancedDatapathObservabilityConfig": {}},
	"monitoringService": "monitoring.googleapis.com/kubernetes",
	"networkConfig": {"defaultSnatStatus": {}, "serviceExternalIpsConfig": {}},
	"nodePoolAutoConfig": {"nodeKubeletConfig": {}},
	"nodePoolDefaults": {
		"nodeConfigDefaults": {"loggingConfig": {"variantConfig": {"variant": "DEFAULT"}}, "nodeKubeletConfig": {}}
	},
	"notificationConfig": {"pubsub": {}},
	"securityPostureConfig": {"mode": "BASIC", "vulnerabilityMode": "VULNERABILITY_MODE_UNSPECIFIED"}
}`

// newClusterResponse returns a copy of cl as the API returns it. Its NodeConfig is that of the first pool.
func newClusterResponse(cl *cluster) *container.Cluster {
	var defaults any
	_ = json.Unmarshal([]byte(clusterResponseDefaults), &defaults) // Cannot fail: the input is a constant.
	response := &container.Cluster{}
	fields := mergeJSON(defaults, toJSONFields(&cl.api)).(map[string]any)
	_ = patchObject(response, fields) // Cannot fail: the fields are those of a Cluster.

	response.Network = path.Base(response.NetworkConfig.Network)
	response.Subnetwork = path.Base(response.NetworkConfig.Subnetwork)
	if logging := response.LoggingConfig; logging != nil && logging.ComponentConfig != nil {
		slices.SortFunc(logging.ComponentConfig.EnableComponents, compareComponents)
	}
	if components := response.MonitoringConfig.ComponentConfig; components != nil {
		slices.SortFunc(components.EnableComponents, compareComponents)
	}
	if networks := response.MasterAuthorizedNetworksConfig; networks != nil {
		slices.Reverse(networks.CidrBlocks)
	}
	// Newer clusters return this value, according to the provider's changelog for 7.30.0.
	if response.DatabaseEncryption.State == "ENCRYPTED" {
		response.DatabaseEncryption.State = "ALL_OBJECTS_ENCRYPTION_ENABLED"
	}
	if channel := response.ReleaseChannel; channel != nil && channel.Channel == "UNSPECIFIED" {
		channel.Channel = ""
	}

	response.NodePools, response.NodeConfig = nil, nil
	for _, p := range cl.pools {
		response.NodePools = append(response.NodePools, newPoolResponse(p))
	}
	if len(response.NodePools) > 0 {
		response.NodeConfig = response.NodePools[0].Config
	}
	return response
}

func compareComponents(a, b string) int {
	return slices.Index(componentOrder, a) - slices.Index(componentOrder, b)
}

// newPoolResponse returns a copy of p as the API returns it. The copy is shallow except for Config: it shares with p
// the values that an update replaces and never modifies in place.
func newPoolResponse(p *pool) *container.NodePool {
	response, config := p.api, *p.api.Config
	response.Config, response.PodIpv4CidrSize = &config, 24
	config.OauthScopes = slices.Sorted(slices.Values(config.OauthScopes))
	config.BootDisk = &container.BootDisk{DiskType: config.DiskType, SizeGb: config.DiskSizeGb}
	config.EffectiveCgroupMode, config.WindowsNodeConfig = "EFFECTIVE_CGROUP_MODE_V2", &container.WindowsNodeConfig{}
	for _, zone := range p.api.Locations {
		groupURL := fmt.Sprintf("%sprojects/%s/zones/%s/instanceGroupManagers/%s",
			computeLinkPrefix, p.cluster.project, zone, p.getInstanceGroupName())
		response.InstanceGroupUrls = append(response.InstanceGroupUrls, groupURL)
	}
	return &response
}

package gke

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const (
	maxClusterNameLength = 40
	maxPools             = 200
)

// ClusterSpec holds a cluster's options, in Go or in config.
type ClusterSpec struct {
	// The cluster's name in GKE.
	Name pulumi.StringInput `json:"name" required:"true"`
	// A region, or a zone for a cheaper control plane that is unavailable during its upgrades.
	Location pulumi.StringInput `json:"location" required:"true"`
	// Attaches the pools to a cluster that is managed elsewhere. None of its settings is changed, so the options after
	// `deletionProtection` are rejected.
	Existing bool `json:"existing"`
	// The nodes' service account. If unset, one with least privilege is created.
	NodeServiceAccount pulumi.StringInput `json:"nodeServiceAccount" reference:"true" secret:"true"`
	// Lets the node account that Poolshift creates pull from the project's Artifact Registry.
	RegistryAccess *bool `json:"registryAccess" default:"true"`
	// Other projects, by ID, from whose Artifact Registry that account may pull.
	RegistryProjects []string `json:"registryProjects" limit:"32"`
	// Rejects destroying the stack, and removing or replacing the cluster, before any pool is changed.
	DeletionProtection *bool `json:"deletionProtection" default:"true"`

	Settings
}

// Settings are the options of a cluster that Poolshift manages.
type Settings struct {
	// The zones of pools that set none. If unset, GKE chooses three in a region, and a zonal cluster uses its own.
	Zones pulumi.StringArrayInput `json:"zones" limit:"16"`
	// The release channel. Google accepts `NONE` only from customers who have used it before, and only until
	// 2027-06-14.
	ReleaseChannel string `json:"releaseChannel" default:"REGULAR" enum:"RAPID,REGULAR,STABLE,EXTENDED,NONE"`
	// The minimum control plane version.
	Version pulumi.StringInput `json:"version"`
	// Gives nodes no public address. A change replaces the cluster.
	PrivateNodes *bool `json:"privateNodes" default:"true"`
	// The /28 of a private cluster's control plane, which nothing else in the VPC may use. A change replaces the
	// cluster.
	ControlPlaneRange string `json:"controlPlaneRange" default:"172.16.0.0/28"`
	// ControlPlaneRangeInput sets ControlPlaneRange from an output.
	ControlPlaneRangeInput pulumi.StringInput
	// Gives the control plane no public address.
	PrivateEndpoint bool `json:"privateEndpoint"`
	// Enables the control plane's IAM-authorized DNS endpoint, through which laptops and hosted runners drain pools. If
	// unset, it is enabled unless `privateEndpoint` is set.
	DNSEndpoint *bool `json:"dnsEndpoint"`
	// The address ranges that may reach the control plane's IP endpoint. None if unset.
	AuthorizedNetworks pulumi.StringArrayInput `json:"authorizedNetworks" limit:"100" secret:"true"`
	// When GKE may perform maintenance. Any time if unset.
	Maintenance *Maintenance `json:"maintenance"`
	// Google Cloud labels on the cluster.
	Labels pulumi.StringMapInput `json:"labels" limit:"64" secret:"true"`
	// GKE's add-ons.
	Addons Addons `json:"addons"`
	// What Cloud Logging collects, or `NONE`.
	Logging []string `json:"logging" default:"SYSTEM_COMPONENTS,WORKLOADS" enum:"NONE,SYSTEM_COMPONENTS,WORKLOADS,APISERVER,CONTROLLER_MANAGER,SCHEDULER"`
	// LoggingInput sets Logging from an output.
	LoggingInput pulumi.StringArrayInput
	// What Cloud Monitoring collects, or `NONE`. The values from `STORAGE` on need `managedPrometheus`.
	Monitoring []string `json:"monitoring" default:"SYSTEM_COMPONENTS" enum:"NONE,SYSTEM_COMPONENTS,APISERVER,CONTROLLER_MANAGER,SCHEDULER,STORAGE,HPA,POD,DAEMONSET,DEPLOYMENT,STATEFULSET,KUBELET,CADVISOR,DCGM,JOBSET"`
	// MonitoringInput sets Monitoring from an output.
	MonitoringInput pulumi.StringArrayInput
	// Runs Google Cloud Managed Service for Prometheus.
	ManagedPrometheus *bool `json:"managedPrometheus" default:"true"`
	// The Cloud KMS key that encrypts Kubernetes secrets. GKE's service agent must be allowed to use it.
	SecretsKMSKey pulumi.StringInput `json:"secretsKmsKey" reference:"true"`
	// Enforces the project's Binary Authorization policy.
	BinaryAuthorization bool `json:"binaryAuthorization"`
	// Enables Google Groups for RBAC: `gke-security-groups@<domain>`. Removing the option does not disable that.
	RBACSecurityGroup pulumi.StringInput `json:"rbacSecurityGroup"`
	// Reports costs by namespace and label.
	CostAllocation bool `json:"costAllocation"`
	// Installs the Gateway API.
	GatewayAPI bool `json:"gatewayApi"`
	// How aggressively the autoscaler removes nodes. If unset, `BALANCED`.
	AutoscalingProfile string `json:"autoscalingProfile" enum:"BALANCED,OPTIMIZE_UTILIZATION"`
	// The Pub/Sub topic to which GKE publishes upgrade notifications and security bulletins: `projects/P/topics/T`.
	NotificationTopic pulumi.StringInput `json:"notificationTopic" reference:"true"`
	// The tier of GKE's workload configuration auditing. If unset, the cluster's current setting is kept.
	SecurityPosture string `json:"securityPosture" enum:"DISABLED,BASIC,ENTERPRISE"`
	// Uses Cloud DNS instead of kube-dns for the pods' lookups. A change takes effect on each pool when it rotates.
	CloudDNS bool `json:"cloudDns"`
	// Fields of pulumi-gcp's `container.Cluster` that have no option, by its names.
	ExtraFields map[string]any `json:"extra"`
}

// Addons enables or disables GKE's add-ons.
type Addons struct {
	// The Cloud Load Balancing controller. Before GKE 1.36 it can be disabled only when the cluster is created.
	HTTPLoadBalancing *bool `json:"httpLoadBalancing" default:"true"`
	// Horizontal pod autoscaling.
	HorizontalPodAutoscaling *bool `json:"horizontalPodAutoscaling" default:"true"`
	// Vertical pod autoscaling.
	VerticalPodAutoscaling bool `json:"verticalPodAutoscaling"`
	// The Persistent Disk CSI driver.
	PersistentDiskCSI *bool `json:"persistentDiskCsi" default:"true"`
	// The Filestore CSI driver.
	FilestoreCSI bool `json:"filestoreCsi"`
	// The Cloud Storage FUSE CSI driver.
	GCSFuseCSI bool `json:"gcsFuseCsi"`
	// NodeLocal DNSCache. A change on a running cluster is rejected, because GKE would recreate every node.
	DNSCache bool `json:"dnsCache"`
	// Backup for GKE.
	Backup bool `json:"backup"`
	// Config Connector.
	ConfigConnector bool `json:"configConnector"`
}

// Maintenance specifies when GKE may perform maintenance.
type Maintenance struct {
	// The start of the window, as `HH:MM` in UTC.
	Start string `json:"start" default:"00:00"`
	// The length of the window. Outside the exclusions, GKE needs 48 hours of it in any 92 days.
	Duration time.Duration `json:"duration" default:"24h"`
	// The days on which the window starts. Every day if unset.
	Days []string `json:"days" enum:"MON,TUE,WED,THU,FRI,SAT,SUN"`
	// DaysInput sets Days from an output.
	DaysInput pulumi.StringArrayInput
	// Periods with no maintenance, by name. At most three may have the scope `NO_UPGRADES`.
	Exclusions map[string]Exclusion `json:"exclusions" limit:"20"`
	// ExclusionsInput sets Exclusions from an output whose value is a map[string]Exclusion.
	ExclusionsInput pulumi.Output
}

// Exclusion is a period with no maintenance.
type Exclusion struct {
	// A date, or an RFC 3339 time.
	Start string `json:"start" required:"true"`
	// A date, or an RFC 3339 time.
	End string `json:"end" required:"true"`
	// The upgrades that are blocked.
	Scope string `json:"scope" default:"NO_UPGRADES" enum:"NO_UPGRADES,NO_MINOR_UPGRADES,NO_MINOR_OR_NODE_UPGRADES"`
}

package gke

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/rotation"
)

// PoolSpec holds a node pool's options, in Go or in config. Each option's change tag alone determines whether an edit
// rotates the pool. The paths and defaults of the options that rotate are part of the hash, and so must never change.
type PoolSpec struct {
	// The Compute Engine machine type.
	MachineType pulumi.StringInput `json:"machineType" change:"rotates" required:"true"`
	// A fixed number of nodes in each zone. With neither this nor `autoscaling`, 1.
	NodeCount *int `json:"nodeCount" change:"in place" range:"0,1000"`
	// Lets GKE's autoscaler size the pool.
	Autoscaling *Autoscaling `json:"autoscaling" change:"in place"`
	// The nodes' zones; the cluster's if unset. Removing a zone rotates the pool, because GKE would delete its nodes.
	Zones pulumi.StringArrayInput `json:"zones" change:"in place" limit:"16"`

	// The boot disk's size.
	DiskSizeGb int `json:"diskSizeGb" change:"rotates" default:"100" range:"12,65536"`
	// The boot disk's type. If unset, `pd-balanced`, or `hyperdisk-balanced` on machine types that support no other.
	DiskType string `json:"diskType" change:"rotates" enum:"pd-standard,pd-balanced,pd-ssd,hyperdisk-balanced"`
	// The Cloud KMS key that encrypts the boot disk.
	DiskKMSKey pulumi.StringInput `json:"diskKmsKey" change:"rotates" reference:"true"`
	// The node image.
	ImageType string `json:"imageType" change:"rotates" default:"COS_CONTAINERD" enum:"COS_CONTAINERD,UBUNTU_CONTAINERD,WINDOWS_LTSC_CONTAINERD"`
	// The GKE version that nodes are created with; the control plane's if unset. Once auto-upgrade has passed it,
	// a rotation keeps the newer version.
	Version pulumi.StringInput `json:"version" change:"rotates"`
	// Uses Spot VMs.
	Spot bool `json:"spot" change:"rotates"`
	// Uses preemptible VMs.
	Preemptible bool `json:"preemptible" change:"rotates"`

	// The nodes' service account; the cluster's node account if unset.
	ServiceAccount pulumi.StringInput `json:"serviceAccount" change:"rotates" reference:"true"`
	// OAuth scopes, as URLs or by their last part.
	OAuthScopes []string `json:"oauthScopes" change:"rotates" default:"https://www.googleapis.com/auth/cloud-platform"`
	// OAuthScopesInput sets OAuthScopes from an output.
	OAuthScopesInput pulumi.StringArrayInput
	// Lets pods use the node's service account instead of Workload Identity.
	ExposeNodeIdentity bool `json:"exposeNodeIdentity" change:"rotates"`

	// Kubernetes node labels. `poolshift.io/pool` is always set to the pool's key.
	Labels pulumi.StringMapInput `json:"labels" change:"in place" secret:"true"`
	// Kubernetes node taints. Adding a `NoExecute` taint rotates the pool, because it would evict pods regardless of
	// their PodDisruptionBudgets.
	Taints []Taint `json:"taints" change:"in place" secret:"true"`
	// TaintsInput sets Taints from an output whose value is a []Taint.
	TaintsInput pulumi.Output
	// Network tags.
	Tags pulumi.StringArrayInput `json:"tags" change:"in place" limit:"63" secret:"true"`
	// Google Cloud labels on the nodes' VMs.
	ResourceLabels pulumi.StringMapInput `json:"resourceLabels" change:"rotates" limit:"64" secret:"true"`
	// Instance metadata.
	Metadata pulumi.StringMapInput `json:"metadata" change:"rotates" secret:"true"`

	// Attaches GPUs.
	GPU *GPU `json:"gpu" change:"rotates"`
	// Attaches local SSDs.
	LocalSSDs *LocalSSDs `json:"localSsds" change:"rotates"`
	// The maximum number of pods on a node, which also determines the size of the node's pod address range.
	MaxPodsPerNode int `json:"maxPodsPerNode" change:"rotates" default:"110" range:"8,256"`
	// A secondary range of the subnet for this pool's pods; the cluster's if unset.
	PodRange pulumi.StringInput `json:"podRange" change:"rotates"`
	// Shielded VM secure boot. Disable it for unsigned kernel modules.
	SecureBoot *bool `json:"secureBoot" change:"rotates" default:"true"`
	// Shielded VM integrity monitoring.
	IntegrityMonitoring *bool `json:"integrityMonitoring" change:"rotates" default:"true"`
	// Uses Confidential VMs.
	Confidential bool `json:"confidential" change:"rotates"`
	// Uses the Google Virtual NIC.
	GVNIC bool `json:"gvnic" change:"rotates"`
	// Starts containers before their images are fully pulled. A custom node account needs
	// `roles/serviceusage.serviceUsageConsumer`.
	ImageStreaming bool `json:"imageStreaming" change:"rotates"`
	// The oldest CPU platform to accept, such as `Intel Ice Lake`.
	MinCPUPlatform string `json:"minCpuPlatform" change:"rotates"`
	// `any`, `none`, or the name of a reservation. It must have capacity for the old and the new pool together, or for
	// `drain.extraNodes`.
	Reservation pulumi.StringInput `json:"reservation" change:"rotates"`
	// Places the nodes close to each other.
	CompactPlacement bool `json:"compactPlacement" change:"rotates"`
	// Kubelet settings.
	Kubelet Kubelet `json:"kubelet" change:"rotates"`
	// Kernel parameters, of those that GKE allows.
	Sysctls map[string]string `json:"sysctls" change:"rotates"`
	// SysctlsInput sets Sysctls from an output.
	SysctlsInput pulumi.StringMapInput

	// Lets GKE repair unhealthy nodes.
	AutoRepair *bool `json:"autoRepair" change:"in place" default:"true"`
	// Lets GKE upgrade the nodes. A release channel requires it. If false, a scheduled rotation also keeps their
	// version.
	AutoUpgrade *bool `json:"autoUpgrade" change:"in place" default:"true"`
	// How GKE's own upgrades proceed. Rotations do not use it.
	Upgrade Upgrade `json:"upgrade" change:"in place"`

	// When to rotate, in addition to edits.
	Rotation rotation.Policy `json:"rotation" change:"in place"`
	// The keys of pools that rotate first: this pool's new generation is not created until their old ones are deleted.
	After []string `json:"after" change:"in place" limit:"200"`
	// How the pool is drained before it is deleted.
	Drain Drain `json:"drain" change:"in place"`
	// The name of a pool that Poolshift did not create, whose pods move to this pool. That pool is left drained and
	// cordoned, with its autoscaler disabled, for its owner to delete.
	Replaces pulumi.StringInput `json:"replaces" change:"in place"`
	// Fields of pulumi-gcp's `container.NodePool` that have no option, by its names.
	ExtraFields map[string]any `json:"extra" change:"rotates"`
}

// Autoscaling limits a pool's size in each zone, or across all its zones.
type Autoscaling struct {
	// The minimum number of nodes in each zone.
	Min int `json:"min" range:"0,1000"`
	// The maximum number of nodes in each zone.
	Max int `json:"max" range:"0,1000"`
	// The minimum number of nodes across all zones.
	TotalMin int `json:"totalMin" range:"0,15000"`
	// The maximum number of nodes across all zones.
	TotalMax int `json:"totalMax" range:"0,15000"`
	// Whether to balance the zones, or to use any zone with capacity. If unset, `ANY` for Spot VMs, else `BALANCED`.
	LocationPolicy string `json:"locationPolicy" enum:"BALANCED,ANY"`
}

// Taint is a Kubernetes node taint.
type Taint struct {
	// The taint's key.
	Key string `json:"key" required:"true"`
	// The taint's value.
	Value string `json:"value"`
	// The taint's effect on pods that do not tolerate it.
	Effect string `json:"effect" required:"true" enum:"NoSchedule,PreferNoSchedule,NoExecute"`
}

// GPU describes each node's GPUs.
type GPU struct {
	// The accelerator type, such as `nvidia-l4`.
	Type string `json:"type" required:"true"`
	// GPUs on each node.
	Count int `json:"count" default:"1" range:"1,16"`
	// The driver that GKE installs.
	DriverVersion string `json:"driverVersion" default:"DEFAULT" enum:"DEFAULT,LATEST,INSTALLATION_DISABLED"`
	// Splits each GPU into partitions of this size, such as `1g.5gb`.
	PartitionSize string `json:"partitionSize"`
	// How containers share a GPU.
	Sharing string `json:"sharing" enum:"TIME_SHARING,MPS"`
	// The maximum number of containers that share one GPU.
	MaxSharedClients int `json:"maxSharedClients" range:"2,48"`
}

// LocalSSDs describes each node's local SSDs.
type LocalSSDs struct {
	// SSDs on each node.
	Count int `json:"count" required:"true" range:"1,32"`
	// Whether they back ephemeral storage, or are left as raw block devices.
	Use string `json:"use" default:"ephemeral" enum:"ephemeral,block"`
}

// Kubelet holds the kubelet settings that GKE exposes.
type Kubelet struct {
	// `static` gives Guaranteed pods exclusive cores.
	CPUManagerPolicy string `json:"cpuManagerPolicy" default:"none" enum:"none,static"`
	// Enforces CPU limits.
	CPUCFSQuota *bool `json:"cpuCfsQuota" default:"true"`
	// The period over which CPU limits are enforced.
	CPUCFSQuotaPeriod time.Duration `json:"cpuCfsQuotaPeriod" default:"100ms"`
	// The maximum number of processes in a pod.
	PodPidsLimit int `json:"podPidsLimit" range:"1024,4194303"`
	// Opens port 10255, on which anyone who can reach a node can list its pods without authentication. If unset, the
	// cluster's setting applies, or the port is closed if any other kubelet option is set.
	ReadOnlyPort *bool `json:"readOnlyPort"`
}

// Upgrade holds GKE's settings for upgrading nodes in place.
type Upgrade struct {
	// Extra nodes during a surge upgrade. If unset, 1.
	MaxSurge *int `json:"maxSurge" range:"0,100"`
	// Nodes that may be unavailable during a surge upgrade.
	MaxUnavailable int `json:"maxUnavailable" range:"0,100"`
	// Uses blue-green upgrades instead of surge upgrades.
	BlueGreen *BlueGreen `json:"blueGreen"`
}

// BlueGreen holds the settings of GKE's blue-green upgrades.
type BlueGreen struct {
	// Nodes drained in each batch. With neither this nor `batchPercent`, 1.
	BatchNodeCount int `json:"batchNodeCount" range:"1,1000"`
	// The percentage of nodes drained in each batch.
	BatchPercent int `json:"batchPercent" range:"1,100"`
	// The wait after each batch.
	BatchSoak time.Duration `json:"batchSoak"`
	// The wait before the old nodes are deleted.
	Soak time.Duration `json:"soak" default:"1h"`
}

// Drain specifies how a pool is drained.
type Drain struct {
	// If false, a new pool starts at its minimum size, and GKE terminates the old pool's pods regardless of their
	// PodDisruptionBudgets.
	Enabled *bool `json:"enabled" default:"true"`
	// The timeout for moving the pods, excluding the soak. When it expires, the rotation is rolled back and the update
	// fails.
	Timeout time.Duration `json:"timeout" default:"1h"`
	// Also evicts pods that have work in progress or no controller, are marked not safe to evict, or fit on no other
	// node. It never overrides a PodDisruptionBudget.
	Force bool `json:"force"`
	// Starts each new pod before its old one is stopped, for every workload that can surge.
	Surge *bool `json:"surge" default:"true"`
	// The maximum number of surge pods of one workload: a count, or a percentage of its replicas such as `100%`. If
	// unset, the workload's own `maxSurge`.
	Overlap string `json:"overlap"`
	// How long a new pod may take to become Ready, in addition to what its probes allow, before the rotation is rolled
	// back. A longer `progressDeadlineSeconds` takes precedence.
	StartTimeout time.Duration `json:"startTimeout" default:"10m"`
	// How long the drained pool is kept while the moved pods are monitored. `0s` disables the soak.
	Soak *time.Duration `json:"soak" default:"2m"`
	// `refuse` fails the preview if any workload would be unavailable while it moves.
	Downtime string `json:"downtime" default:"allow" enum:"allow,refuse"`
	// The maximum number of nodes above the pool's size. If set, the pool is replaced in batches, and `timeout` applies
	// to each batch. With 0, pods wait for their new nodes, within their PodDisruptionBudgets. If unset, a full second
	// pool is created.
	ExtraNodes *int `json:"extraNodes" range:"0,15000"`
}

package e2e

// Each constant is text whose absence a test asserts. A positive assertion uses the same constant, so that rewording
// the text fails the suite instead of making the negative assertion vacuous.
const (
	// blockedPhrase is in the preview's heading for workloads that block a drain.
	blockedPhrase = "would block"
	// sdkErrorPrefix is what the Pulumi SDK prepends to the error of an input. Poolshift removes it.
	sdkErrorPrefix = "waiting for RPCs"
	// These are parts of resource types, as Pulumi displays them.
	gcpTypePrefix      = "gcp:"
	rancherTypePrefix  = "rancher2:"
	clusterDisplayType = "gcp:container:Cluster"
	// These are values of cloud.Event's Kind and Detail.
	apiKind          = "api"
	clusterKind      = "cluster"
	poolKind         = "pool"
	detachDiskDetail = "detachDisk"
	// detachedAnnotation marks a pod that is detached from its ReplicaSet.
	detachedAnnotation = "poolshift.io/detached"
	// leaseName is the Lease in kube-system that a run holds while it moves pods.
	leaseName = "poolshift"
	// secretValue is the plaintext of the secrets that tests configure.
	secretValue = "hunter2"
)

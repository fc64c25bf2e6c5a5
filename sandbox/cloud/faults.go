package cloud

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/poolshift/poolshift/sandbox/kube"
)

// The names of the faults.
const (
	Stockout           = "stockout"
	HiddenQuotas       = "hidden-quotas"
	Busy               = "busy"
	Flaky              = "flaky"
	NodesNotReady      = "nodes-not-ready"
	Unreachable        = "unreachable"
	ControlPlaneAway   = "control-plane-away"
	PodsNeverStart     = "pods-never-start"
	PodsCrashLater     = "pods-crash-later"
	ShortTokens        = "short-tokens"
	KeepFailedCreates  = "keep-failed-creates"
	DeleteFails        = "delete-fails"
	SlowOperations     = "slow-operations"
	EagerScaleDown     = "eager-scale-down"
	AutoUpgrade        = "auto-upgrade"
	NewImage           = "new-image"
	LateVM             = "late-vm"
	RancherDown        = "rancher-down"
	BadManifest        = "bad-manifest"
	RancherUISave      = "rancher-ui-save"
	RancherSlowCleanup = "rancher-slow-cleanup"
	RancherHidden      = "rancher-hidden"
	RancherNewTokens   = "rancher-new-tokens"
	LateAccounts       = "late-accounts"
	PolicyRefusal      = "policy-refusal"
	RetiredPatches     = "retired-patches"
	NewerPlugin        = "newer-plugin"
)

// FaultDescriptions maps the name of each fault to its help text.
var FaultDescriptions = map[string]string{
	Stockout:           "a new cluster or pool ends in status ERROR, the pool with at most one node; VM creation fails",
	HiddenQuotas:       "reading the region's quotas returns 403",
	Busy:               "each write to a pool is rejected twice because of a conflicting operation",
	Flaky:              "one in four requests to Google or Kubernetes returns 429 or 503",
	NodesNotReady:      "new nodes are NotReady until the fault is disabled",
	Unreachable:        "the control plane's endpoints abort every new request",
	ControlPlaneAway:   "the control plane's endpoints abort every request, including open watches",
	PodsNeverStart:     "image pulls fail on pools that are created while the fault is enabled",
	PodsCrashLater:     "pods crash 5s after becoming Ready on pools that are created while the fault is enabled",
	ShortTokens:        "access tokens that are issued for a credentials file expire after 3s",
	KeepFailedCreates:  "the provider plugin keeps a partially created pool in state, as pulumi-gcp 8.11 and later do",
	DeleteFails:        "deleting a pool returns 403",
	SlowOperations:     "GKE operations do not finish until the fault is disabled",
	EagerScaleDown:     "the autoscaler deletes an empty node after 1s instead of 10m",
	AutoUpgrade:        "enabling the fault upgrades every cluster and pool to a newer patch version",
	NewImage:           "enabling the fault releases a new image in every image family",
	LateVM:             "the operation that creates a VM reports an error, but the VM is created",
	RancherDown:        "Rancher returns 503",
	BadManifest:        "Rancher's registration manifest contains an object that Kubernetes rejects",
	RancherUISave:      "the cluster's node pool list is set in Rancher, as saving the cluster in Rancher's UI does",
	RancherSlowCleanup: "the cleanup Job of a deleted registration sleeps until the fault is disabled, instead of 5s",
	RancherHidden:      "the Rancher API token has no permission to read any cluster",
	RancherNewTokens:   "Rancher rotates its registration tokens, as Rancher 2.15 and later do",
	LateAccounts:       "the third read of a new service account returns 404, after two successful reads",
	PolicyRefusal:      "GKE rejects autoscaling updates with failedPrecondition, the reason it also uses when busy",
	RetiredPatches:     "GKE offers only the newest patch of each minor version",
	NewerPlugin:        "updating the authorized networks disables the DNS endpoint, as pulumi-gcp 8.9 and later do",
}

// faultSet holds the enabled faults and their counters.
type faultSet struct {
	// enabledAt maps the name of each enabled fault to the value of store.serial when it was enabled.
	enabledAt sync.Map
	// flakyRequestCount counts the requests that were received while Flaky was enabled.
	flakyRequestCount atomic.Int64

	// The fields below are guarded by store.mu.

	// busyRejectionCounts counts the consecutive rejections that Busy has caused, by request method and path.
	busyRejectionCounts map[string]int
	// imageReleaseCount counts the calls that enabled NewImage.
	imageReleaseCount int
	// targetWorkload, if set, limits PodsNeverStart and PodsCrashLater to one workload.
	targetWorkload string
}

func newFaultSet() *faultSet { return &faultSet{busyRejectionCounts: map[string]int{}} }

func (f *faultSet) isEnabled(name string) bool {
	_, enabled := f.enabledAt.Load(name)
	return enabled
}

// rejectIfFlaky implements the Flaky fault: it returns an error for every fourth call.
func (f *faultSet) rejectIfFlaky() error {
	if !f.isEnabled(Flaky) {
		return nil
	}
	var code int
	switch f.flakyRequestCount.Add(1) % 8 {
	case 0:
		code = http.StatusTooManyRequests
	case 4:
		code = http.StatusServiceUnavailable
	default:
		return nil
	}
	return newAPIError(code, "%s", http.StatusText(code))
}

// rejectIfBusy implements the Busy fault: it rejects the first two attempts of a request. store.mu must be held.
func (f *faultSet) rejectIfBusy(r *http.Request) error {
	key := r.Method + r.URL.Path
	if f.isEnabled(Busy) && f.busyRejectionCounts[key] < 2 {
		f.busyRejectionCounts[key]++
		return newOperationConflictError("the cluster")
	}
	delete(f.busyRejectionCounts, key)
	return nil
}

// getPodFaults returns the faults that affect the pods of the pool with the given ID: those that were enabled before
// the pool was created. store.mu must be held.
func (f *faultSet) getPodFaults(poolID int) kube.PodFaults {
	affectsPool := func(name string) bool {
		serial, enabled := f.enabledAt.Load(name)
		return enabled && poolID > serial.(int)
	}
	return kube.PodFaults{
		NeverStart: affectsPool(PodsNeverStart),
		CrashLater: affectsPool(PodsCrashLater),
		Workload:   f.targetWorkload,
	}
}

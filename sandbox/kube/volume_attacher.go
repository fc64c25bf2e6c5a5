package kube

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volumeAttacher simulates the attach/detach controller.
type volumeAttacher struct {
	controlPlane *ControlPlane

	// mu guards podsByVolume.
	mu sync.Mutex
	// podsByVolume holds the pods that have attached each PersistentVolume, by volume name.
	podsByVolume map[string][]*corev1.Pod
}

// ensureAttached attaches the volumes of pod to node, and reports whether all of them are attached. As on GKE, a
// failure is reported only in an event.
func (a *volumeAttacher) ensureAttached(pod *corev1.Pod, lifecycle *podLifecycle, node *corev1.Node) bool {
	if lifecycle.volumesAttached {
		return true
	}
	volumes, allBound := a.controlPlane.GetPodVolumes(pod)
	if !allBound {
		return false
	}
	failure := a.attachVolumes(pod, volumes, node)
	if failure != "" && failure != lifecycle.reportedAttachFailure && a.createFailureEvent(pod, failure) == nil {
		lifecycle.reportedAttachFailure = failure
	}
	lifecycle.volumesAttached = failure == ""
	return lifecycle.volumesAttached
}

// attachVolumes records pod as a user of volumes and returns "", or returns the real controller's failure message.
func (a *volumeAttacher) attachVolumes(pod *corev1.Pod, volumes []*corev1.PersistentVolume, node *corev1.Node) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	zone, machineType := node.Labels[ZoneLabel], node.Labels[corev1.LabelInstanceTypeStable]
	for _, pv := range volumes {
		if err := a.controlPlane.disks.CheckAttachable(pv.Name, zone, machineType); err != nil {
			return fmt.Sprintf("AttachVolume.Attach failed for volume %q : rpc error: code = InvalidArgument desc = "+
				"Failed to Attach: failed cloud service attach disk call: %v", pv.Name, err)
		}
		allowsMultiAttach := slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) ||
			slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany)
		users := slices.DeleteFunc(a.podsByVolume[pv.Name], a.hasPodTerminated)
		a.podsByVolume[pv.Name] = users
		if !allowsMultiAttach && len(users) > 0 && users[0].Spec.NodeName != node.Name {
			return fmt.Sprintf("Multi-Attach error for volume %q Volume is already used by pod(s) %s",
				pv.Name, users[0].Name)
		}
	}
	for _, pv := range volumes {
		a.podsByVolume[pv.Name] = append(a.podsByVolume[pv.Name], pod)
	}
	return ""
}

func (a *volumeAttacher) hasPodTerminated(pod *corev1.Pod) bool {
	current, err := a.controlPlane.podLister.Pods(pod.Namespace).Get(pod.Name)
	return err != nil || current.UID != pod.UID || isInTerminalPhase(current) || isForceDeleted(current)
}

func (a *volumeAttacher) createFailureEvent(pod *corev1.Pod, message string) error {
	now := metav1.NewTime(time.Now())
	_, err := a.controlPlane.Client.CoreV1().Events(pod.Namespace).Create(a.controlPlane.ctx, &corev1.Event{
		Name: fmt.Sprintf("%s.%x", pod.Name, now.UnixNano()),
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		},
		Type:           corev1.EventTypeWarning,
		Reason:         "FailedAttachVolume",
		Message:        message,
		Source:         corev1.EventSource{Component: "attachdetach-controller"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}, metav1.CreateOptions{})
	return err
}

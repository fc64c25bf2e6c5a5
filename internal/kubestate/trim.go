package kubestate

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

// trimObject drops the fields that no decision reads before an object is cached. Most of a real pod is its environment
// and managed fields.
func trimObject(item any) any {
	if meta, ok := item.(kube.Object); ok {
		meta.SetManagedFields(nil)
		maps.DeleteFunc(meta.GetAnnotations(), func(key, _ string) bool {
			return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "objectset.rio.cattle.io/")
		})
	}
	switch item := item.(type) {
	case *corev1.Node:
		item.Status.Images = nil
	case *corev1.Pod:
		trimPod(item)
	case *appsv1.Deployment:
		item.Spec.Template = trimTemplate(item.Spec.Template)
	case *appsv1.ReplicaSet:
		item.Spec.Template = trimTemplate(item.Spec.Template)
	case *appsv1.StatefulSet:
		item.Spec.Template, item.Spec.VolumeClaimTemplates = trimTemplate(item.Spec.Template), nil
	case *appsv1.DaemonSet:
		spec := item.Spec.Template.Spec
		item.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		}}
	case *batchv1.Job:
		item.Spec.Template = corev1.PodTemplateSpec{}
	case *batchv1.CronJob:
		item.Spec = batchv1.CronJobSpec{}
	}
	return item
}

func trimTemplate(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: template.Spec.NodeName}}
}

func trimPod(pod *corev1.Pod) {
	lacksHostPort := func(port corev1.ContainerPort) bool { return port.HostPort == 0 }
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, container := range containers {
			containers[i] = corev1.Container{
				Image: container.Image, Resources: container.Resources, RestartPolicy: container.RestartPolicy,
				Ports:        slices.DeleteFunc(container.Ports, lacksHostPort),
				StartupProbe: trimProbe(container.StartupProbe), ReadinessProbe: trimProbe(container.ReadinessProbe),
			}
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i, status := range statuses {
			statuses[i] = corev1.ContainerStatus{Name: status.Name, Started: status.Started, State: corev1.ContainerState{
				Waiting: status.State.Waiting, Running: status.State.Running,
			}, LastTerminationState: status.LastTerminationState}
		}
	}
	var claims []corev1.Volume
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume)
		}
	}
	pod.Spec.Volumes, pod.Spec.EphemeralContainers = claims, nil
}

// trimProbe keeps only the timing.
func trimProbe(probe *corev1.Probe) *corev1.Probe {
	if probe != nil {
		probe.ProbeHandler = corev1.ProbeHandler{}
	}
	return probe
}

package kubestate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The annotations by which a workload's owner overrides the drain settings.
const (
	MoveAnnotation  = "poolshift.io/move"
	OrderAnnotation = "poolshift.io/order"
)

// MoveMode is a value of MoveAnnotation.
type MoveMode string

// The move modes.
const (
	MoveSurge MoveMode = "overlap"
	MoveEvict MoveMode = "evict"
	MoveWait  MoveMode = "wait"
	MoveLeave MoveMode = "leave"
)

// PodOverrides holds the values of the annotations nearest to a pod.
type PodOverrides struct {
	Move  MoveMode
	Order int
	// ParseError describes a value that is not valid.
	ParseError string
}

// annotationSource is an object whose annotations apply to a pod.
type annotationSource struct {
	description string
	annotations map[string]string
}

// listAnnotationSources returns pod, its controllers and its namespace, the nearest first.
func (c *Cache) listAnnotationSources(pod *corev1.Pod) []annotationSource {
	workload := c.GetWorkload(pod)
	sources := []annotationSource{{"the pods of " + workload.String(), pod.Annotations}}
	addSource := func(annotations map[string]string) {
		sources = append(sources, annotationSource{workload.String(), annotations})
	}
	switch workload.Kind {
	case KindDeployment:
		addSource(c.Deployments.getAnnotations(workload.Namespace, workload.Name))
	case KindReplicaSet:
		addSource(c.ReplicaSets.getAnnotations(workload.Namespace, workload.Name))
	case KindStatefulSet:
		addSource(c.StatefulSets.getAnnotations(workload.Namespace, workload.Name))
	case KindJob:
		if job, ok := c.Jobs.Get(workload.Namespace, workload.Name); ok {
			addSource(job.Annotations)
			if workload = GetOwner(job, KindJob); workload.Kind == KindCronJob {
				addSource(c.CronJobs.getAnnotations(workload.Namespace, workload.Name))
			}
		}
	}
	return append(sources, annotationSource{"Namespace " + pod.Namespace, c.Namespaces.getAnnotations("", pod.Namespace)})
}

// GetOverrides parses the annotations that apply to pod.
func (c *Cache) GetOverrides(pod *corev1.Pod) (overrides PodOverrides) {
	sources := c.listAnnotationSources(pod)
	findNearest := func(key string) (value, description string) {
		for _, source := range sources {
			if value := strings.TrimSpace(source.annotations[key]); value != "" {
				return value, source.description
			}
		}
		return "", ""
	}
	value, source := findNearest(MoveAnnotation)
	overrides.Move = MoveMode(strings.ToLower(value))
	if !slices.Contains([]MoveMode{"", MoveSurge, MoveEvict, MoveWait, MoveLeave}, overrides.Move) {
		overrides.ParseError = fmt.Sprintf("%s on %s is %.40q, and must be overlap, evict, wait or leave",
			MoveAnnotation, source, value)
	}
	value, source = findNearest(OrderAnnotation)
	var err error
	if overrides.Order, err = strconv.Atoi(cmp.Or(value, "0")); err != nil {
		overrides.ParseError = fmt.Sprintf("%s on %s is %.40q, and must be an integer", OrderAnnotation, source, value)
	}
	return overrides
}

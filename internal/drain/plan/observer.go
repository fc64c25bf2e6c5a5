package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/kubestate"
)

// Observer makes Observations from a cache.
type Observer struct {
	Cache *kubestate.Cache
	// IsExclusionPropagated reports whether the load balancers have stopped sending to a node.
	IsExclusionPropagated func(*corev1.Node) bool
}

// Source is a set of draining nodes, with the settings by which their pods move.
type Source struct {
	Scope    kubestate.Scope
	Settings Settings
	// NoSpareCapacity says that the pods fit nowhere until the nodes have been deleted.
	NoSpareCapacity bool
}

// ObserveWorkload returns the current state of workload, while sources are draining.
func (o Observer) ObserveWorkload(
	workload kubestate.Workload, baseline Baseline, sources []Source, now time.Time,
) Observation {
	observed := Observation{
		Workload: workload, Baseline: baseline, Replicas: UnknownReplicas,
		NoSurgeReason: "its controller creates a replacement only after the old pod is deleted",
	}
	for _, object := range o.Cache.ListWorkloadPods(workload) {
		pod, counts := o.observePod(object, sources, now)
		if !counts {
			continue
		}
		observed.Pods = append(observed.Pods, pod)
		observed.RunsToCompletion = workload.Kind == kubestate.KindPod || kubestate.RunsToCompletion(object)
		owner := metav1.GetControllerOfNoCopy(object)
		if owner != nil && owner.APIVersion != appsv1.SchemeGroupVersion.String() {
			observed.APIVersion = owner.APIVersion
		}
	}
	observed.HasOperator = observed.APIVersion != "" && !observed.RunsToCompletion
	o.addControllerState(&observed)
	o.addDrainState(&observed, now)
	return observed
}

// observeBeforeDrain returns the state that workload would have if source began to drain now.
func (o Observer) observeBeforeDrain(workload kubestate.Workload, source Source) Observation {
	observed := o.ObserveWorkload(workload, Baseline{}, []Source{source}, time.Now())
	if observed.Replicas == UnknownReplicas || observed.RunsToCompletion {
		observed.Replicas = len(observed.Pods)
	}
	observed.Baseline = observed.MeasureBaseline()
	return observed
}

// observePod returns false for a pod that does not count towards its workload.
func (o Observer) observePod(object *corev1.Pod, sources []Source, now time.Time) (Pod, bool) {
	node, hasNode := o.Cache.Nodes.Get("", object.Spec.NodeName)
	onDeadNode := object.Spec.NodeName != "" && (!hasNode || !kubestate.IsNodeReady(node))
	terminating := object.DeletionTimestamp != nil
	hasStopped := kubestate.IsHeldByFinalizer(object, now) || terminating && onDeadNode
	if hasStopped || kubestate.IsFinished(object) || kubestate.IsNodeBound(object) {
		return Pod{}, false
	}
	pod := Pod{
		Name: object.Name, UID: object.UID, Node: object.Spec.NodeName, Object: object, Terminating: terminating,
		Ready: kubestate.IsReady(object), Detached: kubestate.IsDetached(object), OnDeadNode: onDeadNode,
	}
	pod.Broken = kubestate.IsBroken(object, now) || onDeadNode && !pod.Ready
	for _, source := range sources {
		if hasNode && source.Scope.Contains(node) {
			pod.DrainingPool = kubestate.GetPool(node)
			pod.Settings, pod.NoSpareCapacity = source.Settings, source.NoSpareCapacity
			pod.Overrides, pod.ToleratesCordon = o.Cache.GetOverrides(object), kubestate.ToleratesCordon(object)
			pod.ReceivesLocalTraffic = len(o.Cache.ListLocalServices(object)) > 0 && !o.IsExclusionPropagated(node)
			for _, pdb := range o.Cache.ListPDBs(object) {
				pod.PDBs = append(pod.PDBs, newPDB(pdb))
			}
		}
	}
	return pod, true
}

// addDrainState adds the fields that matter only while the workload has pods on draining nodes.
func (o Observer) addDrainState(observed *Observation, now time.Time) {
	old, isDraining := observed.FindDrainingPod()
	if !isDraining {
		return
	}
	drainingCount := observed.CountPods(Pod.IsDraining)
	for i, pod := range observed.Pods {
		if pod.IsDraining() {
			observed.Pods[i].EvictionCost = getEvictionCost(o.Cache, pod.Object, drainingCount, now)
		}
	}
	if slices.ContainsFunc(o.Cache.ListVolumeClaims(old.Object), isExclusiveClaim) {
		observed.SerialReason = "it has a ReadWriteOnce volume"
	}
	if observed.SerialReason != "" {
		observed.NoSurgeReason = observed.SerialReason
	} else if observed.NoSurgeReason == "" {
		_, _, observed.NoSurgeReason = ChooseDetachLabel(o.Cache, old.Object)
	}
	if observed.Replicas <= 1 {
		observed.Dependency = findStartupDependency(o.Cache, old.Object)
	}
	if slices.ContainsFunc(observed.Pods, Pod.isBlockedByPDB) {
		observed.MayMoveItself = observed.HasOperator || observed.Workload.Kind == kubestate.KindStatefulSet ||
			hasEvictionWebhook(o.Cache, observed.Workload.Namespace)
	}
}

func isExclusiveClaim(claim *corev1.PersistentVolumeClaim) bool {
	return !containsAny(claim.Spec.AccessModes, corev1.ReadWriteMany, corev1.ReadOnlyMany)
}

func (o Observer) addControllerState(observed *Observation) {
	workload := observed.Workload
	if workload.Kind == kubestate.KindStatefulSet {
		observed.SerialReason = "it is a StatefulSet"
	}
	// An operator's kind may have the same name as one of Kubernetes' own.
	if observed.APIVersion != "" || observed.Baseline.APIVersion != "" {
		return
	}
	setReplicas := func(replicas *int32, minReadySeconds int32) {
		observed.Replicas, observed.MinReady = int(ptr.Deref(replicas, 1)), time.Duration(minReadySeconds)*time.Second
	}
	switch workload.Kind {
	case kubestate.KindDeployment:
		observed.Replicas = 0
		if deployment, ok := o.Cache.Deployments.Get(workload.Namespace, workload.Name); ok {
			setReplicas(deployment.Spec.Replicas, deployment.Spec.MinReadySeconds)
			addRolloutStrategy(observed, deployment.Spec)
		}
	case kubestate.KindStatefulSet:
		observed.Replicas = 0
		if set, ok := o.Cache.StatefulSets.Get(workload.Namespace, workload.Name); ok {
			setReplicas(set.Spec.Replicas, set.Spec.MinReadySeconds)
			observed.HasOperator = metav1.GetControllerOfNoCopy(set) != nil
		}
	case kubestate.KindReplicaSet:
		observed.Replicas = 0
		if set, ok := o.Cache.ReplicaSets.Get(workload.Namespace, workload.Name); ok {
			setReplicas(set.Spec.Replicas, set.Spec.MinReadySeconds)
			observed.NoSurgeReason, observed.MaxSurge = "", (observed.Replicas+3)/4
		}
	}
}

// defaultProgressDeadline is Kubernetes' default, in seconds, which says nothing about a workload's start time.
const defaultProgressDeadline = 600

func addRolloutStrategy(observed *Observation, spec appsv1.DeploymentSpec) {
	if deadline := ptr.Deref(spec.ProgressDeadlineSeconds, defaultProgressDeadline); deadline != defaultProgressDeadline {
		observed.ProgressDeadline = time.Duration(deadline) * time.Second
	}
	observed.NoSurgeReason = ""
	if rolling := spec.Strategy.RollingUpdate; rolling != nil {
		observed.MaxSurge = resolveIntOrPercent(rolling.MaxSurge, max(1, observed.Replicas))
	}
	switch old, _ := observed.FindDrainingPod(); {
	case old.Overrides.Move == kubestate.MoveSurge:
		observed.MaxSurge = max(1, observed.MaxSurge)
	case spec.Strategy.RollingUpdate == nil:
		observed.SerialReason = "its strategy is Recreate"
	case observed.MaxSurge == 0:
		observed.NoSurgeReason = "its strategy has maxSurge: 0"
	}
}

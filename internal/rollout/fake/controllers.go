package fake

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// controllers simulates the workload controllers and the disruption controller.
type controllers struct{ store *objectStore }

func newControllerRefs(apiVersion string, kind Kind, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: apiVersion, Kind: string(kind), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)},
	}
}

func (c controllers) createPod(name string, labels map[string]string, owners []metav1.OwnerReference) {
	c.store.putObject(kube.Pods, &corev1.Pod{
		Namespace: namespace, Name: name, Labels: labels, OwnerReferences: owners, CreationTimestamp: metav1.Now(),
		Spec:   corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways},
		Status: newPodStatus(false, ""),
	})
}

// reconcileOrdinalPods keeps one pod for each ordinal of a StatefulSet or a custom resource.
func (c controllers) reconcileOrdinalPods(app App) {
	apiVersion, desiredNames := "apps/v1", map[string]bool{}
	if app.Kind == CustomResource {
		apiVersion = "example.com/v1"
	}
	for ordinal := range app.Replicas {
		name := fmt.Sprintf("%s-%d", app.Name, ordinal)
		desiredNames[name] = true
		if c.store.findObject(kube.Pods, namespace, name) == nil {
			owners := newControllerRefs(apiVersion, app.Kind, &metav1.ObjectMeta{Name: app.Name})
			c.createPod(name, map[string]string{appLabel: app.Name}, owners)
		}
	}
	for _, pod := range c.store.listAppPods(app.Name) {
		if !desiredNames[pod.Name] {
			c.store.terminatePod(pod)
		}
	}
}

// reconcileDeployment rolls from the old ReplicaSets to the current one, with maxSurge and maxUnavailable of 25%.
func (c controllers) reconcileDeployment(app *appState) {
	name, replicas := app.spec.Name, app.spec.Replicas
	deployment := c.store.findObject(kube.Deployments, namespace, name).(*appsv1.Deployment)
	hash := fmt.Sprintf("%x", crc32.ChecksumIEEE(fmt.Append(nil, deployment.Spec.Template.Annotations)))
	if deployment.Status.ObservedGeneration != deployment.Generation {
		c.store.updateObject(kube.Deployments, deployment, func(d *appsv1.Deployment) {
			d.Status.ObservedGeneration = d.Generation
		})
	}
	c.ensureReplicaSet(deployment, hash)
	sets := slices.DeleteFunc(c.store.listObjects[*appsv1.ReplicaSet](kube.ReplicaSets), func(s *appsv1.ReplicaSet) bool {
		return s.OwnerReferences[0].Name != name
	})
	totalSize, totalReady, readyBySet := 0, 0, map[string]int{}
	for _, set := range sets {
		totalSize += int(*set.Spec.Replicas)
		readyBySet[set.Name] = c.reconcileReplicaSet(app, set)
		totalReady += readyBySet[set.Name]
	}
	maxSurge, maxUnavailable := (replicas+3)/4, replicas/4
	for _, set := range sets {
		size := int(*set.Spec.Replicas)
		if set.Annotations[revisionAnnotation] == hash {
			size = min(replicas, size+max(0, replicas+maxSurge-totalSize))
		} else if surplus := totalReady - (replicas - maxUnavailable); surplus > 0 {
			size = max(0, min(size, readyBySet[set.Name])-surplus)
		}
		if size != int(*set.Spec.Replicas) {
			c.store.updateObject(kube.ReplicaSets, set, func(set *appsv1.ReplicaSet) { set.Spec.Replicas = new(int32(size)) })
			return
		}
	}
}

// ensureReplicaSet creates deployment's ReplicaSet for the template hash, with no replicas, unless it exists.
func (c controllers) ensureReplicaSet(deployment *appsv1.Deployment, hash string) {
	name := deployment.Name + "-" + hash
	if c.store.findObject(kube.ReplicaSets, namespace, name) != nil {
		return
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: deployment.Name, hashLabel: hash}}
	c.store.putObject(kube.ReplicaSets, &appsv1.ReplicaSet{
		Namespace: namespace, Name: name, Annotations: map[string]string{revisionAnnotation: hash},
		OwnerReferences: newControllerRefs("apps/v1", Deployment, deployment),
		Spec:            appsv1.ReplicaSetSpec{Replicas: new(int32), Selector: selector},
	})
}

// reconcileReplicaSet creates and deletes pods to match set's replica count, and returns how many of them are Ready.
func (c controllers) reconcileReplicaSet(app *appState, set *appsv1.ReplicaSet) (readyCount int) {
	pods := c.claimPods(app.spec.Name, set)
	// The pods to keep come first: Ready before unready, and then older before newer.
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(boolToInt(isServing(b))-boolToInt(isServing(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for i, pod := range pods {
		if i < int(*set.Spec.Replicas) {
			readyCount += boolToInt(isServing(pod))
			continue
		}
		if isServing(pod) {
			app.scaleDownTimes = append(app.scaleDownTimes, time.Now())
		}
		c.store.terminatePod(pod)
	}
	for range int(*set.Spec.Replicas) - len(pods) {
		name := fmt.Sprintf("%s-%d", set.Name, c.store.version)
		c.createPod(name, maps.Clone(set.Spec.Selector.MatchLabels), newControllerRefs("apps/v1", "ReplicaSet", set))
	}
	return readyCount
}

// claimPods adopts and releases pods by their labels, as the real controller does, and returns those that set selects.
func (c controllers) claimPods(appName string, set *appsv1.ReplicaSet) (claimed []*corev1.Pod) {
	isSetRef := func(owner metav1.OwnerReference) bool { return owner.UID == set.UID }
	for _, pod := range c.store.listAppPods(appName) {
		matches := pod.Labels[hashLabel] == set.Spec.Selector.MatchLabels[hashLabel]
		switch controller := metav1.GetControllerOfNoCopy(pod); {
		case pod.DeletionTimestamp != nil:
			continue
		case matches && controller == nil:
			c.store.updateObject(kube.Pods, pod, func(pod *corev1.Pod) {
				pod.OwnerReferences = append(pod.OwnerReferences, newControllerRefs("apps/v1", "ReplicaSet", set)...)
			})
		case !matches && controller != nil && isSetRef(*controller):
			c.store.updateObject(kube.Pods, pod, func(pod *corev1.Pod) {
				pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, isSetRef)
			})
		}
		if matches {
			claimed = append(claimed, c.store.findObject(kube.Pods, namespace, pod.Name).(*corev1.Pod))
		}
	}
	return claimed
}

// countAllowedDisruptions requires app.MaxUnavailable to be set.
func (c controllers) countAllowedDisruptions(app App) int {
	return max(0, c.store.countReadyPods(app.Name)-max(0, app.Replicas-*app.MaxUnavailable))
}

func (c controllers) reconcilePDB(app App) {
	pdb := c.store.findObject(kube.PDBs, namespace, app.Name).(*policyv1.PodDisruptionBudget)
	desired := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: pdb.Generation,
		DisruptionsAllowed: int32(c.countAllowedDisruptions(app)),
		CurrentHealthy:     int32(c.store.countReadyPods(app.Name)),
		DesiredHealthy:     int32(max(0, app.Replicas-*app.MaxUnavailable)),
		ExpectedPods:       int32(app.Replicas),
	}
	if current := pdb.Status; current.DisruptionsAllowed != desired.DisruptionsAllowed ||
		current.CurrentHealthy != desired.CurrentHealthy || current.ExpectedPods != desired.ExpectedPods {
		c.store.updateObject(kube.PDBs, pdb, func(pdb *policyv1.PodDisruptionBudget) { pdb.Status = desired })
	}
}

func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

package fake

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/poolshift/poolshift/internal/kube"
)

const (
	namespace = "default"
	appLabel  = "app"
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
)

// Kind is the kind of an App's controller.
type Kind string

// The kinds. CustomResource is that of an operator which creates its pods directly.
const (
	Deployment     Kind = "Deployment"
	StatefulSet    Kind = "StatefulSet"
	CustomResource Kind = "Database"
)

// App describes a workload, with its PodDisruptionBudget and its Service.
type App struct {
	Name     string
	Kind     Kind
	Replicas int
	// Recreate gives a Deployment the Recreate strategy instead of RollingUpdate.
	Recreate bool
	// MaxUnavailable, if it is set, adds a PodDisruptionBudget with that value.
	MaxUnavailable *int
	// Annotations are set on its controller.
	Annotations map[string]string
	// NoSurgeCapacity says that no extra pod fits, so that evicting a pod before its replacement is no violation.
	NoSurgeCapacity bool
	// TrafficPolicy, if it is set, adds a LoadBalancer Service with that externalTrafficPolicy.
	TrafficPolicy corev1.ServiceExternalTrafficPolicy
}

// appState is a deployed App, with the history that invariantChecker needs.
type appState struct {
	spec    App
	deleted bool
	// maxReplicas is the highest replica count that it has had.
	maxReplicas int
	// baseline is the number of Ready pods that a drain must preserve: the lowest replica count since it was healthy.
	baseline int
	scaledAt time.Time
	// scaleDownTimes holds the times at which its ReplicaSets have deleted a Ready pod.
	scaleDownTimes []time.Time
	// evictedFrom holds the pools from which its pods have been evicted since it was last healthy.
	evictedFrom map[string]bool
}

func (c *Cluster) findApp(name string) *appState {
	if i := slices.IndexFunc(c.apps, func(app *appState) bool { return app.spec.Name == name }); i >= 0 {
		return c.apps[i]
	}
	return nil
}

// DeployApps creates the objects of apps.
func (c *Cluster) DeployApps(apps ...App) {
	c.applyChange(func() {
		for _, app := range apps {
			c.apps = append(c.apps, &appState{
				spec: app, maxReplicas: app.Replicas, baseline: app.Replicas, evictedFrom: map[string]bool{},
			})
			createAppObjects(c.store, app)
		}
	})
}

// DeleteCustomResource deletes an App of the kind CustomResource, and its pods.
func (c *Cluster) DeleteCustomResource(name string) {
	c.applyChange(func() {
		app := c.findApp(name)
		app.deleted, app.spec.Replicas = true, 0
	})
}

// ScaleApp sets an App's replica count, as a HorizontalPodAutoscaler does.
func (c *Cluster) ScaleApp(name string, replicas int) {
	c.applyChange(func() {
		app := c.findApp(name)
		app.spec.Replicas, app.scaledAt = replicas, time.Now()
		app.maxReplicas, app.baseline = max(app.maxReplicas, replicas), min(app.baseline, replicas)
		switch app.spec.Kind {
		case Deployment:
			deployment := c.store.findObject(kube.Deployments, namespace, name).(*appsv1.Deployment)
			c.store.updateObject(kube.Deployments, deployment, func(d *appsv1.Deployment) {
				d.Spec.Replicas = new(int32(replicas))
			})
		case StatefulSet:
			set := c.store.findObject(kube.StatefulSets, namespace, name).(*appsv1.StatefulSet)
			c.store.updateObject(kube.StatefulSets, set, func(s *appsv1.StatefulSet) { s.Spec.Replicas = new(int32(replicas)) })
		case CustomResource:
		}
	})
}

// StartRollout changes a Deployment's pod template.
func (c *Cluster) StartRollout(name string) {
	c.applyChange(func() {
		deployment := c.store.findObject(kube.Deployments, namespace, name).(*appsv1.Deployment)
		c.store.updateObject(kube.Deployments, deployment, func(d *appsv1.Deployment) {
			d.Generation++
			d.Spec.Template.Annotations = map[string]string{"version": strconv.FormatInt(d.Generation, 10)}
		})
	})
}

// GetReplicas returns an App's desired replica count.
func (c *Cluster) GetReplicas(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findApp(name).spec.Replicas
}

// CountReadyPods counts an App's pods that are Ready and not terminating.
func (c *Cluster) CountReadyPods(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.store.countReadyPods(name)
}

func createAppObjects(store *objectStore, app App) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: app.Name, Generation: 1, Annotations: app.Annotations}
	replicas := new(int32(app.Replicas))
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app.Name}}
	switch app.Kind {
	case Deployment:
		spec := appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Strategy: newDeploymentStrategy(app)}
		store.putObject(kube.Deployments, &appsv1.Deployment{ObjectMeta: meta, Spec: spec})
	case StatefulSet:
		spec := appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector}
		store.putObject(kube.StatefulSets, &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec})
	case CustomResource:
	}
	if app.MaxUnavailable != nil {
		maxUnavailable := intstr.FromInt32(int32(*app.MaxUnavailable))
		spec := policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: &maxUnavailable}
		store.putObject(kube.PDBs, &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: spec})
	}
	if app.TrafficPolicy != "" {
		store.putObject(kube.Services, &corev1.Service{Namespace: namespace, Name: app.Name, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: app.TrafficPolicy, Selector: selector.MatchLabels,
		}})
	}
}

func newDeploymentStrategy(app App) appsv1.DeploymentStrategy {
	if app.Recreate {
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	quarter := new(intstr.FromString("25%"))
	return appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: quarter, MaxUnavailable: quarter},
	}
}

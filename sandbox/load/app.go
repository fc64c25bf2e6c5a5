// Package load creates workloads in a sandbox cluster and records their availability. It must share no code with the
// drain that it measures, so that a bug there cannot affect the measurement.
package load

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

// Namespace is the namespace of every App.
const Namespace = metav1.NamespaceDefault

// App is a Deployment or a StatefulSet whose pods have the label app=<Name>.
type App struct {
	Name     string
	Replicas int
	// CPU is each pod's CPU request; 10m if unset.
	CPU string
	// MaxUnavailable or MinAvailable, if set, adds a PodDisruptionBudget.
	MaxUnavailable, MinAvailable string
	// Stateful selects a StatefulSet. Recreate selects the Deployment strategy of that name.
	Stateful, Recreate bool
	// MaxSurge, if set, gives a Deployment that maxSurge and maxUnavailable: 0. Kubernetes' default is 25%.
	MaxSurge        string
	MinReadySeconds int32
	// Edit, if set, modifies the pod template.
	Edit func(*corev1.PodTemplateSpec)
}

// NewNumberedApps returns count copies of app, named <Name>-0, <Name>-1 and so on.
func NewNumberedApps(count int, app App) []App {
	apps := make([]App, count)
	for i := range apps {
		apps[i] = app
		apps[i].Name = fmt.Sprintf("%s-%d", app.Name, i)
	}
	return apps
}

// Template returns the app's pod template.
func (a App) Template() corev1.PodTemplateSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cmp.Or(a.CPU, "10m"))}
	template := corev1.PodTemplateSpec{
		Labels: map[string]string{"app": a.Name},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: requests}},
		}},
	}
	if a.Edit != nil {
		a.Edit(&template)
	}
	return template
}

// Selector returns the selector of the app's pods.
func (a App) Selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.Name}}
}

// Create creates the workload, and its PodDisruptionBudget if it has one.
func (a App) Create(ctx context.Context, client kubernetes.Interface) (err error) {
	if a.Stateful {
		_, err = client.AppsV1().StatefulSets(Namespace).Create(ctx, a.newStatefulSet(), metav1.CreateOptions{})
	} else {
		_, err = client.AppsV1().Deployments(Namespace).Create(ctx, a.newDeployment(), metav1.CreateOptions{})
	}
	if hasPDB := a.MaxUnavailable != "" || a.MinAvailable != ""; err != nil || !hasPDB {
		return err
	}
	_, err = client.PolicyV1().PodDisruptionBudgets(Namespace).Create(ctx, a.newPDB(), metav1.CreateOptions{})
	return err
}

func (a App) newStatefulSet() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		Name: a.Name,
		Spec: appsv1.StatefulSetSpec{Replicas: new(int32(a.Replicas)), Selector: a.Selector(), Template: a.Template()},
	}
}

func (a App) newDeployment() *appsv1.Deployment {
	spec := appsv1.DeploymentSpec{
		Replicas:        new(int32(a.Replicas)),
		Selector:        a.Selector(),
		Template:        a.Template(),
		MinReadySeconds: a.MinReadySeconds,
	}
	if a.MaxSurge != "" {
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge:       new(intstr.Parse(a.MaxSurge)),
			MaxUnavailable: new(intstr.FromInt32(0)),
		}
	}
	if a.Recreate {
		spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	return &appsv1.Deployment{Name: a.Name, Spec: spec}
}

func (a App) newPDB() *policyv1.PodDisruptionBudget {
	spec := policyv1.PodDisruptionBudgetSpec{Selector: a.Selector()}
	if a.MaxUnavailable != "" {
		spec.MaxUnavailable = new(intstr.Parse(a.MaxUnavailable))
	} else {
		spec.MinAvailable = new(intstr.Parse(a.MinAvailable))
	}
	return &policyv1.PodDisruptionBudget{Name: a.Name, Spec: spec}
}

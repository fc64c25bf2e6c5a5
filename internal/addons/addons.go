// Package addons finds the objects in a cluster that depend on one of GKE's add-ons. It only reads.
package addons

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

// Addon is one of GKE's add-ons.
type Addon struct {
	// IsEnabled reports whether a cluster has the add-on.
	IsEnabled func(*container.Cluster) bool
	rules     []dependencyRule
}

// dependencyRule selects the objects of one resource type that depend on an add-on.
type dependencyRule struct {
	resource    schema.GroupVersionResource
	isDependent func(*unstructured.Unstructured) bool
}

var (
	volumes   = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumes"}
	pods      = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	services  = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	ingresses = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}
	gateways  = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}
)

// The add-ons on which workloads can depend. If a CSI driver is disabled, pods with its volumes can neither terminate
// nor start.
var (
	PersistentDisk = Addon{
		IsEnabled: func(cluster *container.Cluster) bool {
			config := getAddonsConfig(cluster).GcePersistentDiskCsiDriverConfig
			return config != nil && config.Enabled
		},
		rules: []dependencyRule{{volumes, isPersistentDiskVolume}},
	}
	Filestore = Addon{
		IsEnabled: func(cluster *container.Cluster) bool {
			config := getAddonsConfig(cluster).GcpFilestoreCsiDriverConfig
			return config != nil && config.Enabled
		},
		rules: []dependencyRule{{volumes, isFilestoreVolume}},
	}
	GCSFuse = Addon{
		IsEnabled: func(cluster *container.Cluster) bool {
			config := getAddonsConfig(cluster).GcsFuseCsiDriverConfig
			return config != nil && config.Enabled
		},
		rules: []dependencyRule{{volumes, isGCSFuseVolume}, {pods, isGCSFusePod}},
	}
	LoadBalancing = Addon{
		IsEnabled: func(cluster *container.Cluster) bool {
			config := getAddonsConfig(cluster).HttpLoadBalancing
			return config == nil || !config.Disabled
		},
		rules: []dependencyRule{
			{ingresses, isGoogleIngress}, {services, needsIngressController}, {gateways, isGoogleGateway},
		},
	}
	// Gateway installs the CRDs of the Gateway API, so Gateways of every class depend on it.
	Gateway = Addon{
		IsEnabled: func(cluster *container.Cluster) bool {
			config := cmp.Or(cluster.NetworkConfig, &container.NetworkConfig{}).GatewayApiConfig
			enabledChannels := []string{"CHANNEL_STANDARD", "CHANNEL_EXPERIMENTAL"}
			return config != nil && slices.Contains(enabledChannels, config.Channel)
		},
		rules: []dependencyRule{{gateways, func(*unstructured.Unstructured) bool { return true }}},
	}
)

// FindDependents returns the kind and name of each object that depends on the add-on, such as "Ingress shop/web".
func (a Addon) FindDependents(ctx context.Context, config *rest.Config) ([]string, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var dependents []string
	for _, rule := range a.rules {
		listPager := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(rule.resource).List(ctx, options)
		})
		err := listPager.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			if object := item.(*unstructured.Unstructured); rule.isDependent(object) {
				dependents = append(dependents, object.GetKind()+" "+path.Join(object.GetNamespace(), object.GetName()))
			}
			return nil
		})
		// NotFound means that the resource type is not installed, so there are no such objects.
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", rule.resource.Resource, err)
		}
	}
	return dependents, nil
}

func getAddonsConfig(cluster *container.Cluster) *container.AddonsConfig {
	return cmp.Or(cluster.AddonsConfig, &container.AddonsConfig{})
}

func getNestedString(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}

func getCSIDriver(volume *unstructured.Unstructured) string {
	return getNestedString(volume, "spec", "csi", "driver")
}

// isPersistentDiskVolume includes in-tree volumes, which the CSI driver also serves.
func isPersistentDiskVolume(volume *unstructured.Unstructured) bool {
	return getCSIDriver(volume) == "pd.csi.storage.gke.io" ||
		getNestedString(volume, "spec", "gcePersistentDisk", "pdName") != ""
}

func isFilestoreVolume(volume *unstructured.Unstructured) bool {
	return getCSIDriver(volume) == "filestore.csi.storage.gke.io"
}

func isGCSFuseVolume(volume *unstructured.Unstructured) bool {
	return getCSIDriver(volume) == "gcsfuse.csi.storage.gke.io"
}

// isGCSFusePod checks the annotation that a pod needs in order to mount a bucket, even as an inline volume.
func isGCSFusePod(pod *unstructured.Unstructured) bool {
	return pod.GetAnnotations()["gke-gcsfuse/volumes"] == "true"
}

// isGoogleIngress matches GKE's controller, which reads the class annotation and also handles an Ingress with no class.
func isGoogleIngress(ingress *unstructured.Unstructured) bool {
	if class := ingress.GetAnnotations()["kubernetes.io/ingress.class"]; class != "" {
		return strings.HasPrefix(class, "gce")
	}
	return getNestedString(ingress, "spec", "ingressClassName") == ""
}

// controllerFinalizers are the finalizers that the add-on's controller adds to the Services whose load balancers it
// manages.
var controllerFinalizers = []string{
	"gke.networking.io/l4-ilb-v2", "gke.networking.io/l4-netlb-v2", "gke.networking.io/l4-netlb-v3",
}

// needsIngressController reports whether the add-on's controller manages the Service's NEGs or load balancer.
func needsIngressController(service *unstructured.Unstructured) bool {
	_, hasNEGs := service.GetAnnotations()["cloud.google.com/neg-status"]
	// The default backend is part of the add-on, and is deleted with it.
	isDefaultBackend := service.GetNamespace() == metav1.NamespaceSystem && service.GetName() == "default-http-backend"
	if hasNEGs && !isDefaultBackend {
		return true
	}
	return slices.ContainsFunc(service.GetFinalizers(), func(finalizer string) bool {
		return slices.Contains(controllerFinalizers, finalizer)
	})
}

func isGoogleGateway(gateway *unstructured.Unstructured) bool {
	return strings.HasPrefix(getNestedString(gateway, "spec", "gatewayClassName"), "gke-")
}

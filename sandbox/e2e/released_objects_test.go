package e2e

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/sandbox/load"
)

func listObjects(s *stack, args ...string) []unstructured.Unstructured {
	s.t.Helper()
	output, err := s.env.NewCommand(s.t.Context(), "kubectl",
		slices.Concat([]string{"get", "-o", "json"}, args)...).Output()
	require.NoError(s.t, err)
	var list unstructured.UnstructuredList
	require.NoError(s.t, list.UnmarshalJSON(output))
	return list.Items
}

// recordKubernetesObjects saves Poolshift's own objects and the workloads. It saves nothing if there is no journal.
func recordKubernetesObjects(s *stack, path string) {
	if len(s.env.Cloud.Clusters()) == 0 {
		return
	}
	poolshiftObjects := listObjects(s, "configmaps,leases", "-n", metav1.NamespaceSystem, "-l",
		"app.kubernetes.io/managed-by=poolshift")
	if len(poolshiftObjects) == 0 {
		return
	}
	var objects []map[string]any
	workloads := listObjects(s, "pods,replicasets,deployments,statefulsets,pdb", "-n", load.Namespace)
	for _, object := range append(poolshiftObjects, workloads...) {
		if object.GetDeletionTimestamp() == nil {
			delete(object.Object, "status")
			object.SetResourceVersion("")
			objects = append(objects, object.Object)
		}
	}
	writeJSONFile(s.t, path, objects)
}

// restoreKubernetesObjects recreates the recorded objects. Pods come first and without owners, so that each controller
// adopts them and creates no other. A detached pod is never adopted, so it gets its owner and annotation last.
func (r *recording) restoreKubernetesObjects() {
	s := r.stack
	s.t.Helper()
	var objects []*unstructured.Unstructured
	require.NoError(s.t, json.Unmarshal(readFile(s.t, r.path+".kube.json"), &objects))
	var uidPairs []string
	kindsInOrder := []string{"Pod", "ReplicaSet", "Deployment", "StatefulSet", "PodDisruptionBudget", "ConfigMap", "Lease"}
	for _, kind := range kindsInOrder {
		for _, object := range objects {
			if object.GetKind() == kind {
				uidPairs = append(uidPairs, string(object.GetUID()), r.createWithoutOwners(object))
			}
		}
		if kind == "Pod" || kind == "ReplicaSet" {
			waitUntil(s.t, "the pods are running after restoring each "+kind, func() bool { return r.isRestored(objects, kind) })
		}
	}
	for _, object := range objects {
		if object.GetAnnotations()[detachedAnnotation] == "" {
			continue
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
			"annotations": object.GetAnnotations(), "ownerReferences": object.GetOwnerReferences(),
		}})
		require.NoError(s.t, err)
		patch = []byte(strings.NewReplacer(uidPairs...).Replace(string(patch)))
		_, err = s.kube.getClient().CoreV1().Pods(load.Namespace).
			Patch(s.t.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(s.t, err)
	}
	waitUntil(s.t, "each StatefulSet has adopted its pods", func() bool { return r.isRestored(objects, "StatefulSet") })
	r.restoreNodePatches()
}

// createWithoutOwners returns the new object's UID.
func (r *recording) createWithoutOwners(recorded *unstructured.Unstructured) string {
	s := r.stack
	object := recorded.DeepCopy()
	object.SetUID("")
	object.SetOwnerReferences(nil)
	return s.kube.runKubectl("create", "-f", s.shell.writeJSON("object.json", object), "-o", "jsonpath={.metadata.uid}")
}

// isRestored reports whether every recorded pod is running, and is adopted if its controller is of the given kind.
func (r *recording) isRestored(objects []*unstructured.Unstructured, controllerKind string) bool {
	s := r.stack
	pods := map[string]*corev1.Pod{}
	for _, pod := range s.kube.listPods() {
		pods[pod.Name] = pod
	}
	for _, object := range objects {
		if object.GetKind() != "Pod" {
			continue
		}
		pod, controller := pods[object.GetName()], metav1.GetControllerOf(object)
		if pod == nil || pod.Status.Phase != corev1.PodRunning {
			return false
		}
		if controller != nil && controller.Kind == controllerKind && metav1.GetControllerOf(pod) == nil {
			return false
		}
	}
	return true
}

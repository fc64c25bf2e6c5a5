package fake

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/internal/kube"
)

// objectStore holds the API server's objects. A stored object is never modified, only replaced.
type objectStore struct {
	objects map[kube.Resource]map[string]kube.Object
	// version is the last resourceVersion.
	version  int
	watchers []*watcher
}

type watchEvent struct {
	object  kube.Object
	deleted bool
}

type watcher struct {
	resource kube.Resource
	pending  []watchEvent
	// notified has a value once an event has been added to pending.
	notified chan struct{}
}

func formatKey(namespace, name string) string { return namespace + "/" + name }

// findObject returns nil if the object does not exist.
func (s *objectStore) findObject(resource kube.Resource, namespace, name string) kube.Object {
	return s.objects[resource][formatKey(namespace, name)]
}

// copyObject returns a deep copy, or a NotFound error.
func (s *objectStore) copyObject(ref kube.Ref) (kube.Object, error) {
	object := s.findObject(ref.Resource, ref.Namespace, ref.Name)
	if object == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: string(ref.Resource)}, ref.Name)
	}
	return object.DeepCopyObject().(kube.Object), nil
}

// listObjects returns the objects of resource, sorted by name.
func (s *objectStore) listObjects[T kube.Object](resource kube.Resource) []T {
	list := make([]T, 0, len(s.objects[resource]))
	for _, key := range slices.Sorted(maps.Keys(s.objects[resource])) {
		list = append(list, s.objects[resource][key].(T))
	}
	return list
}

func (s *objectStore) putObject(resource kube.Resource, object kube.Object) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	if object.GetUID() == "" {
		object.SetUID(types.UID(object.GetResourceVersion()))
	}
	if s.objects[resource] == nil {
		s.objects[resource] = map[string]kube.Object{}
	}
	s.objects[resource][formatKey(object.GetNamespace(), object.GetName())] = object
	s.notifyWatchers(resource, watchEvent{object: object})
}

// updateObject replaces object with a copy that edit has modified.
func (s *objectStore) updateObject[T kube.Object](resource kube.Resource, object T, edit func(T)) {
	object = object.DeepCopyObject().(T)
	edit(object)
	s.putObject(resource, object)
}

func (s *objectStore) deleteObject(resource kube.Resource, object kube.Object) {
	s.version++
	delete(s.objects[resource], formatKey(object.GetNamespace(), object.GetName()))
	s.notifyWatchers(resource, watchEvent{object: object, deleted: true})
}

func (s *objectStore) notifyWatchers(resource kube.Resource, event watchEvent) {
	for _, watcher := range s.watchers {
		if watcher.resource == resource {
			watcher.pending = append(watcher.pending, event)
			select {
			case watcher.notified <- struct{}{}:
			default:
			}
		}
	}
}

// checkResourceVersion rejects a write to an object that was created, changed or deleted since the writer read it.
func (s *objectStore) checkResourceVersion(resource kube.Resource, object kube.Object) error {
	stored := s.findObject(resource, object.GetNamespace(), object.GetName())
	group, version := schema.GroupResource{Resource: string(resource)}, object.GetResourceVersion()
	switch {
	case stored == nil && version == "":
		return nil
	case stored == nil:
		return apierrors.NewNotFound(group, object.GetName())
	case version == "":
		return apierrors.NewAlreadyExists(group, object.GetName())
	case version != stored.GetResourceVersion() || object.GetUID() != stored.GetUID():
		return apierrors.NewConflict(group, object.GetName(), errors.New("the object has been modified"))
	}
	return nil
}

// listAppPods returns the pods of the App appName, sorted by name.
func (s *objectStore) listAppPods(appName string) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, object := range s.objects[kube.Pods] {
		if object.GetLabels()[appLabel] == appName {
			pods = append(pods, object.(*corev1.Pod))
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

func (s *objectStore) countReadyPods(appName string) int {
	return len(slices.DeleteFunc(s.listAppPods(appName), func(pod *corev1.Pod) bool { return !isServing(pod) }))
}

func (s *objectStore) listPoolNodes(pool string) []*corev1.Node {
	return slices.DeleteFunc(s.listObjects[*corev1.Node](kube.Nodes), func(node *corev1.Node) bool {
		return node.Labels[poolLabel] != pool
	})
}

// getPodPool returns the pool of pod's node, or "" if it has no node.
func (s *objectStore) getPodPool(pod *corev1.Pod) string {
	if node := s.findObject(kube.Nodes, "", pod.Spec.NodeName); node != nil {
		return node.GetLabels()[poolLabel]
	}
	return ""
}

// terminatePod sets pod's deletionTimestamp, unless that is set already.
func (s *objectStore) terminatePod(pod *corev1.Pod) {
	if pod.DeletionTimestamp == nil {
		s.updateObject(kube.Pods, pod, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) })
	}
}

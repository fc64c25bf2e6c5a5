package kubestate

import (
	"slices"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/poolshift/poolshift/internal/kube"
)

// Index names one of a Store's indexes.
type Index string

// The indexes. NewCache says which Store has which.
const (
	ByPool      Index = "pool"
	ByNode      Index = "node"
	ByNamespace Index = "namespace"
	byOwner     Index = "owner"
	// bySelector has the key namespace/label for each label by which an object selects pods.
	bySelector Index = "selector"
	// byLoadBalancer has keys for each Service that receives traffic through nodes: anyNamespace, and its own
	// namespace if its externalTrafficPolicy is Local.
	byLoadBalancer Index = "loadBalancer"
)

type indexFuncs[T kube.Object] map[Index]func(T) []string

func newSingleKeyIndex[T kube.Object](getKey func(T) string) func(T) []string {
	return func(object T) []string { return []string{getKey(object)} }
}

// Store is the typed, indexed cache of one resource.
type Store[T kube.Object] struct {
	indexer  toolscache.Indexer
	handlers []func(T)
}

func newStore[T kube.Object](indexes indexFuncs[T]) *Store[T] {
	indexers := toolscache.Indexers{}
	for name, listKeys := range indexes {
		indexers[string(name)] = func(item any) ([]string, error) { return listKeys(item.(T)), nil }
	}
	return &Store[T]{indexer: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexers)}
}

// AddChangeHandler has handler called after an object is added, updated or deleted. Call it before Cache.Start.
func (s *Store[T]) AddChangeHandler(handler func(T)) { s.handlers = append(s.handlers, handler) }

// Get returns an object by name. namespace is empty for a cluster-scoped resource.
func (s *Store[T]) Get(namespace, name string) (T, bool) {
	return s.GetByKey(toolscache.NewObjectName(namespace, name).String())
}

// GetByKey returns an object by namespace/name.
func (s *Store[T]) GetByKey(key string) (T, bool) {
	item, _, _ := s.indexer.GetByKey(key)
	object, ok := item.(T)
	return object, ok
}

// List returns all objects, in a new slice.
func (s *Store[T]) List() []T { return castItems[T](s.indexer.List()) }

// ListIndexed returns the objects that have key in index, in a new slice.
func (s *Store[T]) ListIndexed(index Index, key string) []T {
	items, _ := s.indexer.ByIndex(string(index), key) // It fails only for an index that was not declared.
	return castItems[T](items)
}

func (s *Store[T]) getAnnotations(namespace, name string) map[string]string {
	if object, ok := s.Get(namespace, name); ok {
		return object.GetAnnotations()
	}
	return nil
}

func (s *Store[T]) notifyHandlers(object T) {
	for _, handler := range s.handlers {
		handler(object)
	}
}

func castItems[T any](items []any) []T {
	list := make([]T, len(items))
	for i, item := range items {
		list[i] = item.(T)
	}
	return list
}

// storeWriter is the client-go store through which a watch updates a Store.
type storeWriter[T kube.Object] struct {
	store *Store[T]
	// markSynced is called after each full listing.
	markSynced func()
}

// Transformer has client-go trim each object of a streamed listing as it arrives.
func (w *storeWriter[T]) Transformer() toolscache.TransformFunc {
	return func(item any) (any, error) { return trimObject(item), nil }
}

func (w *storeWriter[T]) Add(item any) error { return w.Update(item) }

func (w *storeWriter[T]) Update(item any) error {
	defer w.store.notifyHandlers(item.(T))
	return w.store.indexer.Update(trimObject(item))
}

func (w *storeWriter[T]) Delete(item any) error {
	defer w.store.notifyHandlers(item.(T))
	return w.store.indexer.Delete(item)
}

// Replace takes a full listing. Any object may have changed or been deleted, so the handlers get all of them.
func (w *storeWriter[T]) Replace(items []any, resourceVersion string) error {
	previous := w.store.List()
	for _, item := range items {
		trimObject(item)
	}
	err := w.store.indexer.Replace(items, resourceVersion)
	for _, object := range slices.Concat(previous, castItems[T](items)) {
		w.store.notifyHandlers(object)
	}
	w.markSynced()
	return err
}

func (w *storeWriter[T]) Resync() error { return nil }

package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"

	iam "google.golang.org/api/iam/v1"
)

// store holds the resources and the event log of a Cloud. Its methods require mu to be held unless they state
// otherwise.
type store struct {
	// mu is the only mutex of a Cloud. It guards the fields below, every cluster, pool and node, and the mutable state
	// of the other types in this package. It is held while an API handler runs.
	mu sync.Mutex
	// serial is the last value that allocateSerial returned.
	serial   int
	events   []Event
	clusters []*cluster
	// objects holds the Compute, IAM and Service Usage resources, by resource path.
	objects map[string]any
}

func newStore() *store { return &store{objects: map[string]any{}} }

// withLock runs fn while holding mu. The caller must not hold mu.
func (s *store) withLock(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// allocateSerial returns a number that is unique in this cloud and greater than all earlier ones.
func (s *store) allocateSerial() int {
	s.serial++
	return s.serial
}

func (s *store) recordEvent(action, kind, name, detail string) {
	s.events = append(s.events, Event{Time: time.Now().UTC(), Action: action, Kind: kind, Name: name, Detail: detail})
}

// getObject returns the object of type T at resourcePath.
func (s *store) getObject[T any](resourcePath string) (*T, error) {
	if object, ok := s.objects[resourcePath].(*T); ok {
		return object, nil
	}
	return nil, newNotFoundError(resourcePath)
}

// listObjects returns the objects of type T, in unspecified order.
func (s *store) listObjects[T any]() []*T {
	var objects []*T
	for _, object := range s.objects {
		if typed, ok := object.(*T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// insertObject stores object at resourcePath, and records a Create event of the given kind.
func (s *store) insertObject(kind, resourcePath string, object any) error {
	if s.objects[resourcePath] != nil {
		return newAPIError(http.StatusConflict, "%s already exists", resourcePath)
	}
	s.objects[resourcePath] = object
	s.recordEvent(Create, kind, path.Base(resourcePath), "")
	return nil
}

// deleteObject deletes the object at resourcePath, and records a Delete event of the given kind.
func (s *store) deleteObject(kind, resourcePath string) error {
	if s.objects[resourcePath] == nil {
		return newNotFoundError(resourcePath)
	}
	delete(s.objects, resourcePath)
	s.recordEvent(Delete, kind, path.Base(resourcePath), "")
	return nil
}

// getPolicy returns the IAM policy of the resource at resourcePath, or an empty policy if none has been set.
func (s *store) getPolicy(resourcePath string) *iam.Policy {
	if policy, err := s.getObject[iam.Policy](resourcePath + "/policy"); err == nil {
		return policy
	}
	return &iam.Policy{Etag: "AA==", Version: 1}
}

func (s *store) findCluster(project, location, name string) (*cluster, error) {
	for _, cl := range s.clusters {
		if cl.project == project && cl.api.Location == location && cl.api.Name == name {
			return cl, nil
		}
	}
	return nil, newNotFoundError("cluster " + name)
}

// visitProvisionedNodes calls visit for each node that has a VM.
func (s *store) visitProvisionedNodes(visit func(*pool, *node)) {
	for _, cl := range s.clusters {
		for _, p := range cl.pools {
			for _, n := range p.nodes {
				if n.provisionErr == nil {
					visit(p, n)
				}
			}
		}
	}
}

// editPool applies edit to the named pool immediately, without an operation, and then syncs the nodes of its cluster.
// The caller must not hold mu.
func (s *store) editPool(name string, edit func(*pool) error) error {
	s.mu.Lock()
	for _, cl := range s.clusters {
		if p, err := cl.findPool(name); err == nil {
			err = edit(p)
			s.mu.Unlock()
			return errors.Join(err, cl.syncNodes())
		}
	}
	s.mu.Unlock()
	return fmt.Errorf("pool %q not found; use the full name that `sandbox pools` lists", name)
}

// syncClusters calls syncNodes on every cluster. The caller must not hold mu.
func (s *store) syncClusters() error {
	var clusters []*cluster
	s.withLock(func() { clusters = s.clusters })
	var errs []error
	for _, cl := range clusters {
		errs = append(errs, cl.syncNodes())
	}
	return errors.Join(errs...)
}

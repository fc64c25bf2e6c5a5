package cloud

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"
	iam "google.golang.org/api/iam/v1"
	serviceusage "google.golang.org/api/serviceusage/v1"
)

// Snapshot holds the resources of a Cloud as Google API objects. It contains no Kubernetes objects. Tests store it as
// JSON, so it is a stored format.
type Snapshot struct {
	Serial   int               `json:"serial"`
	Clusters []clusterSnapshot `json:"clusters,omitempty"`
	Objects  []objectSnapshot  `json:"objects,omitempty"`
}

type clusterSnapshot struct {
	Project string            `json:"project"`
	Cluster container.Cluster `json:"cluster"`
	Pools   []poolSnapshot    `json:"pools"`
}

type poolSnapshot struct {
	ID   int                `json:"id"`
	Pool container.NodePool `json:"pool"`
	// Nodes maps the name of each node to its zone.
	Nodes map[string]string `json:"nodes,omitempty"`
}

type objectSnapshot struct {
	Path   string          `json:"path"`
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

// snapshotTypes are the types that objectSnapshot.Type can name.
var snapshotTypes = []reflect.Type{
	reflect.TypeFor[compute.Network](),
	reflect.TypeFor[compute.Subnetwork](),
	reflect.TypeFor[compute.Router](),
	reflect.TypeFor[compute.Firewall](),
	reflect.TypeFor[compute.Address](),
	reflect.TypeFor[compute.Disk](),
	reflect.TypeFor[compute.Instance](),
	reflect.TypeFor[iam.Policy](),
	reflect.TypeFor[iam.ServiceAccount](),
	reflect.TypeFor[iam.ServiceAccountKey](),
	reflect.TypeFor[serviceusage.GoogleApiServiceusageV1Service](),
}

// CreateSnapshot returns the current resources. No operation may be running.
func (c *Cloud) CreateSnapshot() Snapshot {
	store := c.backend.store
	store.mu.Lock()
	defer store.mu.Unlock()
	snapshot := Snapshot{Serial: store.serial}
	for _, cl := range store.clusters {
		snapshot.Clusters = append(snapshot.Clusters, newClusterSnapshot(cl))
	}
	for _, resourcePath := range slices.Sorted(maps.Keys(store.objects)) {
		object := store.objects[resourcePath]
		encoded, _ := json.Marshal(object) // API types always marshal.
		snapshot.Objects = append(snapshot.Objects, objectSnapshot{
			Path: resourcePath, Type: reflect.TypeOf(object).Elem().String(), Object: encoded,
		})
	}
	return snapshot
}

func newClusterSnapshot(cl *cluster) clusterSnapshot {
	saved := clusterSnapshot{Project: cl.project, Cluster: cl.api}
	// The address and the certificate authority are valid only for the current process.
	saved.Cluster.Endpoint, saved.Cluster.MasterAuth = "", nil
	for _, p := range cl.pools {
		nodeZones := map[string]string{}
		for _, n := range p.nodes {
			nodeZones[n.name] = n.zone
		}
		saved.Pools = append(saved.Pools, poolSnapshot{ID: p.id, Pool: p.api, Nodes: nodeZones})
	}
	return saved
}

// RestoreSnapshot loads snapshot into a new Cloud, and clears the event log. Each cluster that AddCluster has not
// already created gets a new address, a new certificate authority and an empty control plane.
func (c *Cloud) RestoreSnapshot(snapshot Snapshot) error {
	var addedClusters []*cluster
	var err error
	c.backend.store.withLock(func() { addedClusters, err = loadSnapshot(c.backend, snapshot) })
	if err != nil {
		return err
	}
	for _, cl := range addedClusters {
		err = errors.Join(err, cl.start())
	}
	return errors.Join(err, c.backend.store.syncClusters())
}

// loadSnapshot writes snapshot to the store, and returns the clusters that the caller must start. store.mu must be
// held.
func loadSnapshot(b *backend, snapshot Snapshot) (addedClusters []*cluster, err error) {
	store := b.store
	store.serial = max(store.serial, snapshot.Serial)
	for _, saved := range snapshot.Objects {
		index := slices.IndexFunc(snapshotTypes, func(t reflect.Type) bool { return t.String() == saved.Type })
		if index < 0 {
			return nil, fmt.Errorf("restoring %s: unknown type %s; add it to snapshotTypes", saved.Path, saved.Type)
		}
		store.objects[saved.Path] = reflect.New(snapshotTypes[index]).Interface()
		if err := json.Unmarshal(saved.Object, store.objects[saved.Path]); err != nil {
			return nil, fmt.Errorf("restoring %s: %w", saved.Path, err)
		}
	}
	for _, saved := range snapshot.Clusters {
		location, name := saved.Cluster.Location, saved.Cluster.Name
		cl, err := store.findCluster(saved.Project, location, name)
		if err != nil {
			if cl, err = addCluster(b, saved.Project, location, &container.Cluster{Name: name}); err != nil {
				return nil, err
			}
			addedClusters = append(addedClusters, cl)
		}
		saved.Cluster.Endpoint, saved.Cluster.MasterAuth = cl.api.Endpoint, cl.api.MasterAuth
		cl.api, cl.pools = saved.Cluster, nil
		for _, savedPool := range saved.Pools {
			cl.pools = append(cl.pools, restorePool(cl, savedPool))
		}
	}
	store.events = nil
	return addedClusters, nil
}

func restorePool(cl *cluster, saved poolSnapshot) *pool {
	p := &pool{api: saved.Pool, cluster: cl, id: saved.ID}
	for _, name := range slices.Sorted(maps.Keys(saved.Nodes)) {
		p.nodes = append(p.nodes, &node{name: name, zone: saved.Nodes[name], lastUsedAt: time.Now()})
	}
	return p
}

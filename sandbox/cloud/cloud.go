// Package cloud simulates, on loopback, the Google Cloud APIs that Poolshift and its provider call. It reproduces
// the validation, conflicts and failures of the real services wherever they affect a rotation.
//
// Cloud is the facade that tests use. Each API is a separate type (gkeAPI, computeAPI, iamAPI and so on), and all of
// them share one store and its mutex.
package cloud

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/pki"
)

// Options configure a Cloud.
type Options struct {
	// StartControlPlane starts the Kubernetes control plane of the cluster with the given ID. If it is nil, clusters have
	// no control plane.
	StartControlPlane func(clusterID string) (*kube.ControlPlane, error)
	// OperationTime is the duration of an operation that creates, updates or deletes a pool or a VM.
	OperationTime time.Duration
	// BootTime is the delay between the creation of a node and its registration in Kubernetes.
	BootTime time.Duration
}

// Cloud is one simulated Google Cloud.
type Cloud struct {
	// Authority replaces the public certificate authorities.
	Authority *pki.Authority
	// GoogleCalls counts the requests to the Google APIs.
	GoogleCalls atomic.Int64
	// KubernetesCalls counts the requests to the clusters' IP and DNS endpoints.
	KubernetesCalls atomic.Int64

	backend *backend
	// httpsServer serves every API.
	httpsServer *httptest.Server
	// httpServer is the HTTPS proxy, the metadata server address and the control API.
	httpServer *httptest.Server
	closed     chan struct{}
}

// backend groups the state and services that a Cloud shares with its clusters and pools.
type backend struct {
	options    Options
	store      *store
	faults     *faultSet
	auth       *authorizer
	operations *operationRunner
	capacity   *capacity
	endpoints  *kubernetesEndpoints
}

// New starts a Cloud.
func New(options Options) *Cloud {
	c := &Cloud{Authority: pki.NewAuthority("public"), closed: make(chan struct{})}
	store, faults := newStore(), newFaultSet()
	auth := newAuthorizer(store, faults)
	c.backend = &backend{
		options:    options,
		store:      store,
		faults:     faults,
		auth:       auth,
		operations: newOperationRunner(store, faults, options.OperationTime, c.closed),
		capacity:   newCapacity(store),
		endpoints:  &kubernetesEndpoints{store: store, faults: faults, auth: auth, requestCount: &c.KubernetesCalls},
	}
	c.httpsServer = c.Authority.StartServer(&gateway{
		googleAPIs:         newGoogleAPIHandler(c.backend),
		endpoints:          c.backend.endpoints,
		googleRequestCount: &c.GoogleCalls,
	})
	c.httpServer = httptest.NewServer(&connectProxy{
		upstreamAddress: c.httpsServer.Listener.Addr().String(),
		fallback:        newControlAPIHandler(c),
	})
	return c
}

// newGoogleAPIHandler returns the handler of all simulated Google APIs. It responds to any other request with 501.
func newGoogleAPIHandler(b *backend) http.Handler {
	router := &router{mux: http.NewServeMux(), store: b.store, auth: b.auth}
	for _, api := range []interface{ registerRoutes() }{
		&tokenAPI{router: router, store: b.store, faults: b.faults, auth: b.auth},
		&gkeAPI{router: router, backend: b},
		&computeAPI{router: router, store: b.store},
		&instanceAPI{router: router, store: b.store, faults: b.faults, auth: b.auth},
		&instanceGroupAPI{router: router, store: b.store, operationTime: b.options.OperationTime},
		&capacityAPI{router: router, store: b.store, faults: b.faults, capacity: b.capacity},
		&iamAPI{router: router, store: b.store, faults: b.faults, auth: b.auth, accountReadCounts: map[string]int{}},
		&serviceUsageAPI{router: router, store: b.store},
	} {
		api.registerRoutes()
	}
	router.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, newAPIError(http.StatusNotImplemented,
			"the sandbox does not simulate %s %s%s", r.Method, r.Host, r.URL.Path))
	})
	return router.mux
}

// Close stops the servers and every cluster's control plane.
func (c *Cloud) Close() {
	close(c.closed)
	pki.StopServer(c.httpsServer)
	pki.StopServer(c.httpServer)
	store := c.backend.store
	var clusters []*cluster
	store.withLock(func() { clusters, store.clusters = store.clusters, nil })
	for _, cl := range clusters {
		cl.stop()
	}
}

// URL returns the address of the control API, which is also that of the HTTPS proxy.
func (c *Cloud) URL() string { return c.httpServer.URL }

// KubernetesURL returns an address of the first cluster's API server that is not subject to the cluster's endpoint
// settings or to faults.
func (c *Cloud) KubernetesURL() string { return c.httpsServer.URL + "/kubernetes" }

// Env returns the standard environment variables that direct the Google provider to this Cloud.
func (c *Cloud) Env() []string {
	return []string{
		"GOOGLE_OAUTH_ACCESS_TOKEN=" + AdminToken,
		"GOOGLE_CONTAINER_CUSTOM_ENDPOINT=" + c.httpsServer.URL + "/container/v1/",
		"GOOGLE_COMPUTE_CUSTOM_ENDPOINT=" + c.httpsServer.URL + "/compute/v1/",
		// The provider calls some hosts regardless of its custom endpoints.
		"HTTPS_PROXY=" + c.httpServer.URL,
		"HTTP_PROXY=" + c.httpServer.URL,
		"GCE_METADATA_HOST=" + c.httpServer.Listener.Addr().String(),
	}
}

// Cluster is a copy of a cluster's API object, with its project and control plane.
type Cluster struct {
	API     *container.Cluster
	Project string
	// ControlPlane is nil if the control plane has not started.
	ControlPlane *kube.ControlPlane
}

// Clusters returns the clusters, oldest first.
func (c *Cloud) Clusters() []Cluster {
	store := c.backend.store
	store.mu.Lock()
	defer store.mu.Unlock()
	var clusters []Cluster
	for _, cl := range store.clusters {
		clusters = append(clusters, Cluster{newClusterResponse(cl), cl.project, cl.getControlPlane()})
	}
	return clusters
}

// Pool is one entry in the output of `sandbox pools`.
type Pool struct {
	Name      string `json:"name"`
	Status    string `json:"status"`
	NodeCount int    `json:"nodes"`
}

// Pools returns the pools of all clusters, oldest first.
func (c *Cloud) Pools() []Pool {
	store := c.backend.store
	store.mu.Lock()
	defer store.mu.Unlock()
	pools := []Pool{}
	for _, cl := range store.clusters {
		for _, p := range cl.pools {
			pools = append(pools, Pool{Name: p.api.Name, Status: p.api.Status, NodeCount: len(p.nodes)})
		}
	}
	return pools
}

// Events returns the accepted writes, oldest first.
func (c *Cloud) Events() []Event {
	store := c.backend.store
	store.mu.Lock()
	defer store.mu.Unlock()
	return append([]Event{}, store.events...)
}

// RecordEvent appends an event on behalf of another simulated service, such as Rancher.
func (c *Cloud) RecordEvent(action, kind, name string) {
	store := c.backend.store
	store.withLock(func() { store.recordEvent(action, kind, name, "") })
}

// ResetUsage returns the node usage since the previous call, and resets it.
func (c *Cloud) ResetUsage() (usage Usage) {
	c.backend.store.withLock(func() { usage = c.backend.capacity.resetUsage() })
	return usage
}

// ListResources returns copies of the cloud's resources of API type T, such as compute.Disk.
func ListResources[T any](c *Cloud) []T {
	store := c.backend.store
	store.mu.Lock()
	defer store.mu.Unlock()
	objects := store.listObjects[T]()
	copies := make([]T, len(objects))
	for i, object := range objects {
		_ = patchObject(&copies[i], toJSONFields(object)) // Cannot fail: both have type T.
	}
	return copies
}

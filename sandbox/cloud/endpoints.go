package cloud

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	container "google.golang.org/api/container/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/poolshift/poolshift/sandbox/kube"
)

const dnsEndpointSuffix = ".gke.goog"

// The simulated source addresses of callers. They are in the ranges reserved for documentation, and are never dialed.
var (
	// CallerAddress is the source address of the Pulumi process.
	CallerAddress = netip.MustParseAddr("203.0.113.10")
	// RancherAddress is the source address of the Rancher server.
	RancherAddress = netip.MustParseAddr("198.51.100.20")
)

// IsAddressAllowed reports whether the IP endpoint of cluster accepts traffic from a public address.
func IsAddressAllowed(cluster *container.Cluster, address netip.Addr) bool {
	if private := cluster.PrivateClusterConfig; private != nil && private.EnablePrivateEndpoint {
		return false
	}
	networks := cluster.MasterAuthorizedNetworksConfig
	if networks == nil || !networks.Enabled {
		return true
	}
	return slices.ContainsFunc(networks.CidrBlocks, func(block *container.CidrBlock) bool {
		prefix, err := netip.ParsePrefix(block.CidrBlock)
		return err == nil && prefix.Contains(address)
	})
}

// kubernetesEndpoints serves the IP and DNS endpoints of all clusters. It applies the endpoint settings, the faults and
// IAM, and then proxies the request to the cluster's API server.
type kubernetesEndpoints struct {
	store        *store
	faults       *faultSet
	auth         *authorizer
	requestCount *atomic.Int64
	// activeRequests maps each *http.Request in progress to its context.CancelFunc.
	activeRequests sync.Map
}

func (e *kubernetesEndpoints) serveIPEndpoint(w http.ResponseWriter, r *http.Request, cl *cluster) {
	var reachable bool
	e.store.withLock(func() { reachable = IsAddressAllowed(&cl.api, CallerAddress) })
	e.proxyRequest(w, r, cl, reachable)
}

func (e *kubernetesEndpoints) serveDNSEndpoint(w http.ResponseWriter, r *http.Request, host string) {
	var target *cluster
	var reachable bool
	e.store.withLock(func() {
		for _, cl := range e.store.clusters {
			if dns := cl.api.ControlPlaneEndpointsConfig.DnsEndpointConfig; dns.Endpoint == host {
				target, reachable = cl, dns.AllowExternalTraffic
			}
		}
	})
	if target == nil {
		http.NotFound(w, r)
		return
	}
	e.proxyRequest(w, r, target, reachable)
}

// proxyRequest forwards an authorized request to the API server of cl. It aborts the connection if reachable is false,
// a fault blocks the endpoints, or the control plane has not started.
func (e *kubernetesEndpoints) proxyRequest(w http.ResponseWriter, r *http.Request, cl *cluster, reachable bool) {
	e.requestCount.Add(1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	e.activeRequests.Store(r, cancel)
	defer e.activeRequests.Delete(r)
	blockedByFault := e.faults.isEnabled(Unreachable) || e.faults.isEnabled(ControlPlaneAway)
	if !reachable || blockedByFault || cl.getControlPlane() == nil {
		panic(http.ErrAbortHandler)
	}
	var err error
	r.SetPathValue("project", cl.project)
	e.store.withLock(func() { err = e.auth.authorizeRequest(r, kubernetesUserRoles) })
	if err != nil {
		code := toAPIError(err).Code
		WriteJSON(w, code, metav1.Status{
			Kind:       "Status",
			APIVersion: "v1",
			Status:     metav1.StatusFailure,
			Code:       int32(code),
			Message:    err.Error(),
		})
		return
	}
	cl.apiServerProxy.ServeHTTP(w, r.WithContext(ctx))
}

// cancelActiveRequests aborts every request in progress, including watches.
func (e *kubernetesEndpoints) cancelActiveRequests() {
	for _, cancel := range e.activeRequests.Range {
		cancel.(context.CancelFunc)()
	}
}

// serveFirstCluster serves Cloud.KubernetesURL, for the admin only.
func (e *kubernetesEndpoints) serveFirstCluster(w http.ResponseWriter, r *http.Request) {
	var clusters []*cluster
	var caller string
	e.store.withLock(func() { clusters, caller = e.store.clusters, e.auth.getCaller(r) })
	switch {
	case caller != adminPrincipal:
		http.Error(w, "unauthorized", http.StatusUnauthorized)
	case len(clusters) == 0 || clusters[0].getControlPlane() == nil:
		http.Error(w, "the sandbox has no cluster yet: run `pulumi up`", http.StatusServiceUnavailable)
	default:
		clusters[0].apiServerProxy.ServeHTTP(w, r)
	}
}

// newAPIServerProxy returns a reverse proxy that replaces the caller's credentials with those of controlPlane.
func newAPIServerProxy(controlPlane *kube.ControlPlane) (http.Handler, error) {
	target, err := url.Parse(controlPlane.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(controlPlane.Config)
	return &httputil.ReverseProxy{
		Transport:    transport,
		ErrorLog:     log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
	}, err
}

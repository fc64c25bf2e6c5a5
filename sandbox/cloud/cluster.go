package cloud

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/pki"
)

// initialVersion is the control plane version of a new cluster.
const initialVersion = "1.34.3-gke.100"

// cluster is a GKE cluster. Its methods require store.mu to be held unless they state otherwise.
type cluster struct {
	// api is the stored API object. newClusterResponse derives the API's responses from it.
	api     container.Cluster
	backend *backend
	project string
	pools   []*pool

	ipEndpoint *httptest.Server
	// started is closed after controlPlane, apiServerProxy and startErr have been set.
	started        chan struct{}
	controlPlane   *kube.ControlPlane
	apiServerProxy http.Handler
	startErr       error
	stopped        chan struct{}
}

var zonePattern = regexp.MustCompile(`^(.*\d)-[a-z]$`)

// getRegion returns the region of location, which is a zone or a region.
func getRegion(location string) string { return zonePattern.ReplaceAllString(location, "$1") }

func formatDefaultSubnetPath(project, location string) string {
	return "projects/" + project + "/regions/" + getRegion(location) + "/subnetworks/default"
}

// addCluster stores a cluster with status PROVISIONING and a default pool, and starts its IP endpoint. It does not
// start the control plane. store.mu must be held.
func addCluster(b *backend, project, location string, spec *container.Cluster) (*cluster, error) {
	if _, err := b.store.findCluster(project, location, spec.Name); err == nil {
		return nil, newAPIError(http.StatusConflict, "cluster %s already exists", spec.Name)
	}
	cl := &cluster{api: *spec, backend: b, project: project, started: make(chan struct{}), stopped: make(chan struct{})}
	authority := pki.NewAuthority(spec.Name)
	cl.ipEndpoint = authority.StartServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.endpoints.serveIPEndpoint(w, r, cl)
	}))
	api := &cl.api
	api.Id = fmt.Sprintf("%x", b.store.allocateSerial())
	api.Location, api.Zone, api.Status = location, location, "PROVISIONING"
	api.MasterAuth = &container.MasterAuth{ClusterCaCertificate: base64.StdEncoding.EncodeToString(authority.PEM())}
	api.Endpoint = cl.ipEndpoint.Listener.Addr().String()
	api.SelfLink = fmt.Sprintf("https://container.googleapis.com/v1/projects/%s/locations/%s/clusters/%s",
		project, location, spec.Name)
	api.ControlPlaneEndpointsConfig = &container.ControlPlaneEndpointsConfig{
		DnsEndpointConfig: &container.DNSEndpointConfig{Endpoint: "gke-" + api.Id + "." + location + dnsEndpointSuffix},
	}
	cl.applyDefaults()
	// store.clusters is copied on write, because readers iterate over it after releasing store.mu.
	b.store.clusters = append(slices.Clip(b.store.clusters), cl)
	b.store.recordEvent(Create, "cluster", api.Name, "")

	defaultPool := newPool(cl, &container.NodePool{
		Name: "default-pool", InitialNodeCount: spec.InitialNodeCount, Config: spec.NodeConfig,
	})
	defaultPool.api.Status = "RUNNING"
	cl.pools = []*pool{defaultPool}
	return cl, nil
}

func (cl *cluster) applyDefaults() {
	api := &cl.api
	api.CurrentMasterVersion = initialVersion
	if len(api.Locations) == 0 {
		api.Locations = []string{api.Location}
		if !zonePattern.MatchString(api.Location) {
			api.Locations = []string{api.Location + "-b", api.Location + "-c", api.Location + "-d"}
		}
	}
	api.NetworkConfig = cmp.Or(api.NetworkConfig, &container.NetworkConfig{})
	api.NetworkConfig.Network = cmp.Or(api.Network, "projects/"+cl.project+"/global/networks/default")
	api.NetworkConfig.Subnetwork = cmp.Or(api.Subnetwork, formatDefaultSubnetPath(cl.project, api.Location))
	api.IpAllocationPolicy = cmp.Or(api.IpAllocationPolicy, &container.IPAllocationPolicy{})
	policy := api.IpAllocationPolicy
	policy.UseIpAliases, policy.StackType = true, "IPV4"
	api.ClusterIpv4Cidr = cmp.Or(
		cl.findSecondaryRange(policy.ClusterSecondaryRangeName), policy.ClusterIpv4CidrBlock, "10.4.0.0/14")
	api.ServicesIpv4Cidr = cmp.Or(cl.findSecondaryRange(policy.ServicesSecondaryRangeName), "10.8.0.0/20")
	policy.ClusterIpv4CidrBlock, policy.ServicesIpv4CidrBlock = api.ClusterIpv4Cidr, api.ServicesIpv4Cidr
	api.DefaultMaxPodsConstraint = cmp.Or(
		api.DefaultMaxPodsConstraint, &container.MaxPodsConstraint{MaxPodsPerNode: 110})
	api.LegacyAbac = cmp.Or(api.LegacyAbac, &container.LegacyAbac{})
	api.ShieldedNodes = cmp.Or(api.ShieldedNodes, &container.ShieldedNodes{Enabled: true})
	api.MaintenancePolicy = cmp.Or(api.MaintenancePolicy, &container.MaintenancePolicy{})
}

// findSecondaryRange returns the CIDR of the named secondary range of the cluster's subnet, or "" if it has none.
func (cl *cluster) findSecondaryRange(name string) string {
	subnet, err := cl.backend.store.getObject[compute.Subnetwork](toResourcePath(cl.api.NetworkConfig.Subnetwork))
	if err != nil {
		return ""
	}
	for _, secondary := range subnet.SecondaryIpRanges {
		if secondary.RangeName == name {
			return secondary.IpCidrRange
		}
	}
	return ""
}

func (cl *cluster) findPool(name string) (*pool, error) {
	if index := slices.IndexFunc(cl.pools, func(p *pool) bool { return p.api.Name == name }); index >= 0 {
		return cl.pools[index], nil
	}
	return nil, newNotFoundError("node pool " + name)
}

// checkIdle returns an error while a cluster-level operation is running.
func (cl *cluster) checkIdle() error {
	if cl.api.Status == "PROVISIONING" || cl.api.Status == "RECONCILING" {
		return newOperationConflictError("Cluster")
	}
	return nil
}

// hasPodRangeCapacity reports whether podCIDR is large enough for the nodes of all the pools that use it.
func (cl *cluster) hasPodRangeCapacity(podCIDR string) bool {
	freeAddresses := 1 << (32 - netip.MustParsePrefix(podCIDR).Bits())
	for _, p := range cl.pools {
		if p.api.NetworkConfig.PodIpv4CidrBlock == podCIDR {
			// Each node is allocated twice MaxPodsPerNode addresses, rounded up to a power of two.
			freeAddresses -= len(p.nodes) << bits.Len64(uint64(2*p.api.MaxPodsConstraint.MaxPodsPerNode-1))
		}
	}
	return freeAddresses >= 0
}

// applyUpdate applies the JSON fields of a ClusterUpdate, and starts an operation during which the cluster's status is
// RECONCILING.
func (cl *cluster) applyUpdate(update map[string]any) (any, error) {
	if err := cl.checkIdle(); err != nil {
		return nil, err
	}
	changes := convertClusterUpdate(&cl.api, update)
	if len(changes) == 0 {
		return nil, newBadRequestError("must specify a field to update")
	}
	updated, previousStatus := cl.api, cl.api.Status
	if err := patchObject(&updated, changes); err != nil {
		return nil, err
	}
	if err := validateCluster(&updated); err != nil {
		return nil, err
	}
	if changes["masterAuthorizedNetworksConfig"] != nil && cl.backend.faults.isEnabled(NewerPlugin) {
		updated.ControlPlaneEndpointsConfig.DnsEndpointConfig.AllowExternalTraffic = false
	}
	cl.api = updated
	cl.api.Status = "RECONCILING"
	store := cl.backend.store
	store.recordEvent(Update, "cluster", cl.api.Name, strings.Join(slices.Sorted(maps.Keys(changes)), ", "))
	return cl.backend.operations.startOperation(func() error {
		store.withLock(func() { cl.api.Status = previousStatus })
		return nil
	}), nil
}

// convertClusterUpdate returns the top-level JSON fields of cluster that update replaces. Except for the cases below,
// the ClusterUpdate field desiredX sets the Cluster field x.
func convertClusterUpdate(cluster *container.Cluster, update map[string]any) map[string]any {
	current, changes := toJSONFields(cluster), map[string]any{}
	for key, value := range update {
		key = strings.TrimPrefix(key, "desired")
		switch key = strings.ToLower(key[:1]) + key[1:]; key {
		case "masterVersion":
			key = "currentMasterVersion"
		case "clusterAutoscaling":
			key = "autoscaling"
		case "gatewayApiConfig", "dnsConfig":
			current["networkConfig"].(map[string]any)[key] = value
			key, value = "networkConfig", current["networkConfig"]
		case "l4ilbSubsettingConfig":
			overlay := map[string]any{"enableL4ilbSubsetting": toJSONFields(value)["enabled"]}
			key, value = "networkConfig", mergeJSON(current["networkConfig"], overlay)
		case "enablePrivateEndpoint":
			key, value = "privateClusterConfig", mergeJSON(current["privateClusterConfig"], map[string]any{key: value})
		case "addonsConfig", "controlPlaneEndpointsConfig":
			value = mergeJSON(current[key], value)
		}
		changes[key] = value
	}
	return changes
}

// applyFault updates the existing cluster, pools and nodes when a fault is enabled or disabled.
func (cl *cluster) applyFault(name string, enabled bool) {
	switch {
	case name == AutoUpgrade && enabled:
		cl.api.CurrentMasterVersion = fmt.Sprintf("1.34.%d-gke.100", 3+cl.backend.store.allocateSerial())
		for _, p := range cl.pools {
			if p.api.Management.AutoUpgrade {
				p.api.Version = cl.api.CurrentMasterVersion
			}
		}
	case name == NodesNotReady && !enabled:
		for _, p := range cl.pools {
			for _, n := range p.nodes {
				n.notReady = false
			}
		}
	}
}

// start starts the control plane and the autoscaler, and sets the status to RUNNING. store.mu must not be held.
func (cl *cluster) start() error {
	if startControlPlane := cl.backend.options.StartControlPlane; startControlPlane != nil {
		if cl.controlPlane, cl.startErr = startControlPlane(cl.api.Id); cl.startErr == nil {
			cl.apiServerProxy, cl.startErr = newAPIServerProxy(cl.controlPlane)
			go newAutoscaler(cl).runLoop()
		}
	}
	close(cl.started)
	cl.backend.store.withLock(func() { cl.api.Status = "RUNNING" })
	select {
	case <-cl.stopped: // stop was called while the control plane was starting.
		cl.stopControlPlane()
	default:
	}
	return errors.Join(cl.startErr, cl.syncNodes())
}

// stop stops the IP endpoint, the autoscaler and the control plane. It does not require store.mu.
func (cl *cluster) stop() {
	close(cl.stopped)
	pki.StopServer(cl.ipEndpoint)
	cl.stopControlPlane()
}

// stopControlPlane stops the control plane if it has started. It does not require store.mu.
func (cl *cluster) stopControlPlane() {
	if controlPlane := cl.getControlPlane(); controlPlane != nil {
		controlPlane.Stop()
	}
}

// getControlPlane returns nil unless the control plane has started. It does not require store.mu.
func (cl *cluster) getControlPlane() *kube.ControlPlane {
	select {
	case <-cl.started:
		return cl.controlPlane
	default:
		return nil
	}
}

// syncNodes creates, updates and deletes Kubernetes Nodes to match the pools. store.mu must not be held.
func (cl *cluster) syncNodes() error {
	controlPlane := cl.getControlPlane()
	if controlPlane == nil {
		return nil
	}
	controlPlane.SetDiskProvider(volumeDiskProvider{store: cl.backend.store, project: cl.project})
	return controlPlane.SetNodes(func() (nodes []kube.Node) {
		cl.backend.store.withLock(func() {
			cl.backend.capacity.sampleNodeCount()
			nodes = cl.listBootedNodes()
		})
		return nodes
	})
}

// syncNodesBestEffort is syncNodes for a change that has no operation in which to report an error. syncNodes fails
// only if the cluster has been deleted.
func (cl *cluster) syncNodesBestEffort() { _ = cl.syncNodes() }

// listBootedNodes returns the nodes that have a VM and whose boot time has elapsed.
func (cl *cluster) listBootedNodes() []kube.Node {
	var nodes []kube.Node
	for _, p := range cl.pools {
		for _, n := range p.nodes {
			if n.provisionErr == nil && !time.Now().Before(n.joinsAt) {
				podFaults := cl.backend.faults.getPodFaults(p.id)
				podFaults.KubeletStopped = n.kubeletStopped
				nodes = append(nodes, kube.Node{Object: newKubernetesNode(p, n), Faults: podFaults})
			}
		}
	}
	return nodes
}

package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	container "google.golang.org/api/container/v1"
)

var poolNamePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,37}[a-z0-9])?$`)

// pool is a GKE node pool. Its methods require store.mu to be held unless they state otherwise.
type pool struct {
	// api is the stored API object. newPoolResponse derives the API's responses from it.
	api     container.NodePool
	cluster *cluster
	// id is the serial number that was allocated when the pool was created.
	id    int
	nodes []*node
}

// newPool returns a pool without nodes, and does not add it to cl. It applies GKE's defaults, including labels, a
// kubelet config and a taint that are not in spec.
func newPool(cl *cluster, spec *container.NodePool) *pool {
	p := &pool{api: *spec, cluster: cl, id: cl.backend.store.allocateSerial()}
	api := &p.api
	api.Status = "PROVISIONING"
	if len(api.Locations) == 0 {
		api.Locations = cl.api.Locations
	}
	if api.Version == "" || strings.HasPrefix(cl.api.CurrentMasterVersion, api.Version+".") {
		api.Version = cl.api.CurrentMasterVersion
	}
	api.Management = cmp.Or(api.Management, &container.NodeManagement{AutoRepair: true, AutoUpgrade: true})
	api.UpgradeSettings = cmp.Or(api.UpgradeSettings, &container.UpgradeSettings{Strategy: "SURGE", MaxSurge: 1})
	api.MaxPodsConstraint = cmp.Or(api.MaxPodsConstraint, cl.api.DefaultMaxPodsConstraint)
	api.NetworkConfig = cmp.Or(api.NetworkConfig, &container.NodeNetworkConfig{})
	if network := api.NetworkConfig; network.PodRange == "" {
		private := cl.api.PrivateClusterConfig
		network.PodRange = cl.api.IpAllocationPolicy.ClusterSecondaryRangeName
		network.PodIpv4CidrBlock = cl.api.ClusterIpv4Cidr
		network.EnablePrivateNodes = private != nil && private.EnablePrivateNodes
	} else {
		network.PodIpv4CidrBlock = cmp.Or(cl.findSecondaryRange(network.PodRange), "10.16.0.0/14")
	}

	config := new(*cmp.Or(api.Config, &container.NodeConfig{}))
	api.Config = config
	config.MachineType = cmp.Or(config.MachineType, "e2-medium")
	config.ImageType = cmp.Or(config.ImageType, "COS_CONTAINERD")
	config.DiskSizeGb = cmp.Or(config.DiskSizeGb, 100)
	config.DiskType = cmp.Or(config.DiskType, "pd-balanced")
	config.ServiceAccount = cmp.Or(config.ServiceAccount, "default")
	config.Metadata = cloneWithDefault(config.Metadata, "disable-legacy-endpoints", "true")
	config.ResourceLabels = cloneWithDefault(
		config.ResourceLabels, "goog-gke-node-pool-provisioning-model", "on-demand")
	config.KubeletConfig = cmp.Or(
		config.KubeletConfig, &container.NodeKubeletConfig{InsecureKubeletReadonlyPortEnabled: true})
	hasNoGPUs := func(other *pool) bool { return len(other.api.Config.Accelerators) == 0 }
	if len(config.Accelerators) > 0 && slices.ContainsFunc(cl.pools, hasNoGPUs) {
		gpuTaint := &container.NodeTaint{Key: "nvidia.com/gpu", Value: "present", Effect: "NO_SCHEDULE"}
		config.Taints = append(slices.Clone(config.Taints), gpuTaint)
	}
	return p
}

// cloneWithDefault returns a copy of entries in which key has defaultValue unless entries sets it.
func cloneWithDefault(entries map[string]string, key, defaultValue string) map[string]string {
	result := map[string]string{key: defaultValue}
	maps.Copy(result, entries)
	return result
}

// createPool validates spec, adds the pool to cl, and starts the operation that provisions its nodes. store.mu must be
// held.
func createPool(cl *cluster, spec *container.NodePool) (*container.Operation, error) {
	b := cl.backend
	if _, err := cl.findPool(spec.Name); err == nil {
		return nil, newAPIError(http.StatusConflict, "node pool %s already exists", spec.Name)
	}
	p := newPool(cl, spec)
	if !poolNamePattern.MatchString(p.api.Name) {
		return nil, newBadRequestError("the name %q must be a valid name of fewer than 40 characters", p.api.Name)
	}
	if err := cmp.Or(
		validateMachineAndDisk(p.api.Config.MachineType, p.api.Config.DiskType),
		b.capacity.checkTypeAvailability(p),
		validatePool(p),
	); err != nil {
		return nil, err
	}
	if err := b.capacity.checkQuota(p, int(p.api.InitialNodeCount)*len(p.api.Locations)); err != nil {
		return nil, newAPIError(http.StatusForbidden, "%v", err)
	}
	cl.pools = append(cl.pools, p)
	b.store.recordEvent(Create, "pool", p.api.Name, "")
	return b.operations.startOperation(p.finishCreation), nil
}

// finishCreation provisions the initial nodes, waits for them to boot, and sets the status to RUNNING or ERROR.
// store.mu must not be held.
func (p *pool) finishCreation() error {
	store, bootTime := p.cluster.backend.store, p.cluster.backend.options.BootTime
	var provisionErr error
	store.withLock(func() { provisionErr = p.provisionInitialNodes() })
	if p.api.InitialNodeCount > 0 && bootTime > 0 {
		p.cluster.syncNodesBestEffort()
		time.Sleep(bootTime)
	}
	syncErr := p.cluster.syncNodes()
	store.withLock(func() {
		p.api.Status = "RUNNING"
		if provisionErr != nil {
			p.api.Status = "ERROR"
		}
	})
	return errors.Join(provisionErr, syncErr)
}

// provisionInitialNodes creates InitialNodeCount nodes in each zone. If it fails, the pool keeps at most one node.
func (p *pool) provisionInitialNodes() error {
	p.resizeZones(int(p.api.InitialNodeCount))
	var err error
	switch failedIndex := slices.IndexFunc(p.nodes, func(n *node) bool { return n.provisionErr != nil }); {
	case p.cluster.backend.faults.isEnabled(Stockout):
		err = errors.New("ZONE_RESOURCE_POOL_EXHAUSTED: the zone does not have enough resources")
	case failedIndex >= 0:
		err = p.nodes[failedIndex].provisionErr
	case !p.cluster.hasPodRangeCapacity(p.api.NetworkConfig.PodIpv4CidrBlock):
		err = errors.New("IP_SPACE_EXHAUSTED: the pod range has no room")
	}
	if err != nil {
		p.nodes = p.nodes[:min(1, len(p.nodes)/2)]
	}
	return err
}

// startDeletion deletes the pool's nodes and their pods immediately, and the pool when the operation ends.
func (p *pool) startDeletion() (*container.Operation, error) {
	cl, b := p.cluster, p.cluster.backend
	if b.faults.isEnabled(DeleteFails) && p.api.Name != "default-pool" {
		return nil, newAPIError(http.StatusForbidden, "deleting node pool %s is not allowed", p.api.Name)
	}
	p.api.Status, p.nodes = "STOPPING", nil
	b.store.recordEvent(Delete, "pool", p.api.Name, "")
	go cl.syncNodesBestEffort()
	return b.operations.startOperation(func() error {
		err := cl.syncNodes()
		b.store.withLock(func() {
			cl.pools = slices.DeleteFunc(cl.pools, func(other *pool) bool { return other == p })
		})
		return err
	}), nil
}

// startUpdate records an Update event with eventDetail, and starts an operation that calls mutate, with store.mu held,
// when it ends.
func (p *pool) startUpdate(eventDetail string, mutate func()) *container.Operation {
	b, previousStatus := p.cluster.backend, p.api.Status
	p.api.Status = "RECONCILING"
	b.store.recordEvent(Update, "pool", p.api.Name, eventDetail)
	return b.operations.startOperation(func() error {
		b.store.withLock(mutate)
		err := p.cluster.syncNodes()
		b.store.withLock(func() { p.api.Status = previousStatus })
		return err
	})
}

// startNodeRecreation is startUpdate for a change for which GKE replaces every node.
func (p *pool) startNodeRecreation(mutate func()) *container.Operation {
	return p.startUpdate(NodesRecreated, func() {
		mutate()
		for i, old := range p.nodes {
			p.nodes[i] = p.newNode(old.zone)
		}
	})
}

func (p *pool) handleUpdateRequest(request *container.UpdateNodePoolRequest) (any, error) {
	switch config := p.api.Config; {
	case request.Labels != nil:
		if len(request.Labels.Labels) == 0 {
			return nil, newBadRequestError("at least one field must be set")
		}
		return p.startUpdate("labels", func() { config.Labels = request.Labels.Labels }), nil
	case request.Taints != nil:
		return p.startUpdate("taints", func() { config.Taints = request.Taints.Taints }), nil
	case request.Tags != nil:
		return p.startUpdate("tags", func() { config.Tags = request.Tags.Tags }), nil
	case request.UpgradeSettings != nil:
		return p.startUpdate("upgradeSettings", func() { p.api.UpgradeSettings = request.UpgradeSettings }), nil
	case request.Locations != nil:
		return p.startUpdate("locations", func() {
			nodesPerZone := len(p.nodes) / len(p.api.Locations)
			p.api.Locations = request.Locations
			p.resizeZones(nodesPerZone)
		}), nil
	}
	return p.startNodeRecreation(func() {
		config := p.api.Config
		p.api.Version = cmp.Or(request.NodeVersion, p.api.Version)
		config.MachineType = cmp.Or(request.MachineType, config.MachineType)
		config.DiskType = cmp.Or(request.DiskType, config.DiskType)
		config.DiskSizeGb = cmp.Or(request.DiskSizeGb, config.DiskSizeGb)
	}), nil
}

// newNode returns a node in zone without adding it to p.nodes, and schedules a sync for the end of its boot time.
func (p *pool) newNode(zone string) *node {
	b := p.cluster.backend
	if b.options.BootTime > 0 {
		time.AfterFunc(b.options.BootTime+time.Millisecond, p.cluster.syncNodesBestEffort)
	}
	return &node{
		name:         fmt.Sprintf("gke-%s-%d", p.api.Name, b.store.allocateSerial()),
		zone:         zone,
		notReady:     b.faults.isEnabled(NodesNotReady),
		lastUsedAt:   time.Now(),
		provisionErr: b.capacity.checkNodeCapacity(p, zone),
		joinsAt:      time.Now().Add(b.options.BootTime),
	}
}

func (p *pool) listNodesInZone(zone string) []*node {
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.zone != zone })
}

// resizeZones sets the node count of the zone at index i of Locations to sizes[i]. The last size also applies to the
// remaining zones.
func (p *pool) resizeZones(sizes ...int) {
	var nodes []*node
	for i, zone := range p.api.Locations {
		size := sizes[min(i, len(sizes)-1)]
		for range size - len(p.listNodesInZone(zone)) {
			p.nodes = append(p.nodes, p.newNode(zone))
		}
		nodes = append(nodes, p.listNodesInZone(zone)[:size]...)
	}
	p.nodes = nodes
}

// getReservationName returns the name of the specific reservation that the pool consumes, or "".
func (p *pool) getReservationName() string {
	if affinity := p.api.Config.ReservationAffinity; affinity != nil && len(affinity.Values) > 0 {
		return affinity.Values[0]
	}
	return ""
}

// getInstanceGroupName returns the name of the pool's managed instance group, which is the same in every zone.
func (p *pool) getInstanceGroupName() string { return fmt.Sprintf("gke-%d-grp", p.id) }

package cloud

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	compute "google.golang.org/api/compute/v1"
	container "google.golang.org/api/container/v1"
	iam "google.golang.org/api/iam/v1"
)

// The methods in this file change the simulation directly, without an API request. Tests use them to inject faults,
// to limit capacity, and to simulate changes that are made outside Pulumi.

// IsFaultEnabled reports whether the named fault is enabled.
func (c *Cloud) IsFaultEnabled(name string) bool { return c.backend.faults.isEnabled(name) }

// SetFault enables or disables the named fault.
func (c *Cloud) SetFault(name string, enabled bool) error {
	if FaultDescriptions[name] == "" {
		return fmt.Errorf("unknown fault %q; valid faults are: %s",
			name, strings.Join(slices.Sorted(maps.Keys(FaultDescriptions)), ", "))
	}
	store, faults := c.backend.store, c.backend.faults
	store.withLock(func() {
		if enabled {
			faults.enabledAt.LoadOrStore(name, store.serial)
		} else {
			faults.enabledAt.Delete(name)
		}
		if enabled && name == ControlPlaneAway {
			c.backend.endpoints.cancelActiveRequests()
		}
		if enabled && name == NewImage {
			faults.imageReleaseCount++
		}
		for _, cl := range store.clusters {
			cl.applyFault(name, enabled)
		}
	})
	return store.syncClusters()
}

// LimitPodFaults limits PodsNeverStart and PodsCrashLater to the pods of one workload, which may be a DaemonSet.
// workload matches the name of a pod, the name of its Deployment or other controller, or its label app,
// app.kubernetes.io/name or k8s-app. An empty workload removes the limit.
func (c *Cloud) LimitPodFaults(workload string) error {
	c.backend.store.withLock(func() { c.backend.faults.targetWorkload = workload })
	return c.backend.store.syncClusters()
}

// IssueAdminToken returns an access token with all permissions that is valid until expiresAt, for
// GOOGLE_OAUTH_ACCESS_TOKEN.
func (c *Cloud) IssueAdminToken(expiresAt time.Time) string {
	accessToken := rand.Text()
	c.backend.store.withLock(func() {
		c.backend.auth.tokens[accessToken] = tokenInfo{adminPrincipal, expiresAt}
	})
	return accessToken
}

// IssueMemberToken returns an access token for an IAM member, which has only the roles that are granted to that member.
func (c *Cloud) IssueMemberToken(member string) string {
	accessToken := rand.Text()
	c.backend.store.withLock(func() {
		c.backend.auth.tokens[accessToken] = tokenInfo{member, time.Now().Add(maxTokenLifetime)}
	})
	return accessToken
}

// GrantRole binds role to member in the IAM policy of project.
func (c *Cloud) GrantRole(project, role, member string) {
	store := c.backend.store
	store.withLock(func() {
		policy := store.getPolicy("projects/" + project)
		policy.Bindings = append(policy.Bindings, &iam.Binding{Role: role, Members: []string{member}})
		store.objects["projects/"+project+"/policy"] = policy
	})
}

// SetQuota sets the limit of a regional quota metric, such as CPUS. Only nodes count against it.
func (c *Cloud) SetQuota(metric string, limit float64) {
	c.backend.store.withLock(func() { c.backend.capacity.quotas[metric] = limit })
}

// CreateReservation creates a reservation for vmCount VMs in zone.
func (c *Cloud) CreateReservation(zone, name string, vmCount int) {
	c.backend.store.withLock(func() { c.backend.capacity.reservations[zonalName{zone, name}] = vmCount })
}

// SetZoneStockout makes the creation of any further node in zone fail.
func (c *Cloud) SetZoneStockout(zone string) {
	c.backend.store.withLock(func() { c.backend.capacity.exhaustedZones[zone] = true })
}

// SetTypeUnavailable makes a machine type or an accelerator type unavailable in zone.
func (c *Cloud) SetTypeUnavailable(zone, typeName string) {
	c.backend.store.withLock(func() { c.backend.capacity.unavailableTypes[zonalName{zone, typeName}] = true })
}

// AddCluster creates a cluster that no stack manages. It has no pools, and its DNS endpoint allows external traffic.
// The event log is empty afterwards.
func (c *Cloud) AddCluster(project, location, name string) error {
	store := c.backend.store
	var cl *cluster
	var err error
	store.withLock(func() {
		enableServices(store, project, "compute.googleapis.com", "container.googleapis.com", "iam.googleapis.com",
			"cloudresourcemanager.googleapis.com")
		subnetPath := formatDefaultSubnetPath(project, location)
		store.objects[subnetPath] = &compute.Subnetwork{
			Name: "default", SelfLink: computeLinkPrefix + subnetPath, IpCidrRange: "10.132.0.0/20",
		}
		if cl, err = addCluster(c.backend, project, location, &container.Cluster{Name: name}); err == nil {
			cl.pools = nil
			cl.api.ControlPlaneEndpointsConfig.DnsEndpointConfig.AllowExternalTraffic = true
		}
		store.events = nil
	})
	if err != nil {
		return err
	}
	return cl.start()
}

// EditCluster applies edit to the first cluster's settings, like a change in the Cloud console.
func (c *Cloud) EditCluster(edit func(*container.Cluster)) {
	store := c.backend.store
	store.withLock(func() { edit(&store.clusters[0].api) })
}

// AddPool creates a pool in the cluster with the given ID, and waits until the operation is done.
func (c *Cloud) AddPool(clusterID string, spec *container.NodePool) (err error) {
	var done chan struct{}
	c.backend.store.withLock(func() {
		err = newNotFoundError("cluster " + clusterID)
		for _, cl := range c.backend.store.clusters {
			if cl.api.Id == clusterID {
				var op *container.Operation
				if op, err = createPool(cl, spec); err == nil {
					done = c.backend.operations.byName[op.Name].done
				}
			}
		}
	})
	if err == nil {
		<-done
	}
	return err
}

// EditPool applies edit to a pool's settings, like a change in the Cloud console.
func (c *Cloud) EditPool(name string, edit func(*container.NodePool)) error {
	return c.backend.store.editPool(name, func(p *pool) error {
		edit(&p.api)
		return nil
	})
}

// ResizePool sets a pool's node count per zone, like a change in the Cloud console. sizes has one value for all of the
// pool's zones, or one value for each.
func (c *Cloud) ResizePool(name string, sizes ...int) error {
	return c.backend.store.editPool(name, func(p *pool) error {
		p.resizeZones(sizes...)
		p.api.InitialNodeCount = int64(sizes[0])
		c.backend.store.recordEvent(Update, "pool", name, "size")
		return nil
	})
}

// DeletePool starts the deletion of a pool, and does not wait for it.
func (c *Cloud) DeletePool(name string) error {
	return c.backend.store.editPool(name, func(p *pool) error {
		_, err := p.startDeletion()
		return err
	})
}

// AddNode adds a node to a pool's first zone. It returns the node's name without waiting for BootTime.
func (c *Cloud) AddNode(poolName string) (nodeName string, err error) {
	err = c.backend.store.editPool(poolName, func(p *pool) error {
		n := p.newNode(p.api.Locations[0])
		p.nodes, nodeName = append(p.nodes, n), n.name
		return nil
	})
	return nodeName, err
}

// KillNode stops a node's kubelet. The node's pods remain bound to it.
func (c *Cloud) KillNode(poolName, nodeName string) error {
	return c.backend.store.editPool(poolName, func(p *pool) error {
		index := slices.IndexFunc(p.nodes, func(n *node) bool { return n.name == nodeName })
		if index < 0 {
			return newNotFoundError("node " + nodeName)
		}
		p.nodes[index].kubeletStopped = true
		return nil
	})
}

// DeleteNode waits for OperationTime, and then deletes one node of a pool.
func (c *Cloud) DeleteNode(poolName, nodeName string) error {
	time.Sleep(c.backend.options.OperationTime)
	return c.backend.store.editPool(poolName, func(p *pool) error {
		p.nodes = slices.DeleteFunc(p.nodes, func(n *node) bool { return n.name == nodeName })
		return nil
	})
}

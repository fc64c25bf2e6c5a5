package cloud

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	compute "google.golang.org/api/compute/v1"
)

// instanceGroupAPI serves the Compute API's managed instance groups. Each pool has one group in each of its zones.
//
// The operation of a write has status DONE as soon as the change is scheduled, before any node has joined the cluster
// or been deleted.
type instanceGroupAPI struct {
	router *router
	store  *store
	// operationTime is the delay before a deleted instance is removed from its group.
	operationTime time.Duration
}

func (a *instanceGroupAPI) registerRoutes() {
	a.addGroupRoute("GET", "", computeReaderRoles, a.getGroup)
	a.addGroupRoute("POST", "/resize", vmWriterRoles, a.resizeGroup)
	a.addGroupRoute("POST", "/deleteInstances", vmWriterRoles, a.deleteInstances)
	a.addGroupRoute("POST", "/listManagedInstances", computeReaderRoles, a.listManagedInstances)
}

// addGroupRoute registers a method of an existing group. suffix is appended to the group's path.
func (a *instanceGroupAPI) addGroupRoute[Body any](
	method, suffix string, roles []string, handler func(r *http.Request, p *pool, zone string, body *Body) (any, error),
) {
	pattern := method + " " + zonalRoute + "instanceGroupManagers/{name}" + suffix
	a.router.addRoute(pattern, roles, func(r *http.Request, body *Body) (any, error) {
		for _, cl := range a.store.clusters {
			for _, p := range cl.pools {
				if p.getInstanceGroupName() == r.PathValue("name") {
					return handler(r, p, r.PathValue("zone"), body)
				}
			}
		}
		return nil, newNotFoundError(r.PathValue("name"))
	})
}

func (a *instanceGroupAPI) getGroup(r *http.Request, p *pool, zone string, _ *emptyBody) (any, error) {
	remainingNodes := slices.DeleteFunc(p.listNodesInZone(zone), func(n *node) bool { return n.deleting })
	groupPath := strings.Replace(toResourcePath(r.URL.Path), "instanceGroupManagers", "instanceGroups", 1)
	return compute.InstanceGroupManager{
		Name:          p.getInstanceGroupName(),
		TargetSize:    int64(len(remainingNodes)),
		InstanceGroup: computeLinkPrefix + groupPath,
	}, nil
}

func (a *instanceGroupAPI) resizeGroup(r *http.Request, p *pool, zone string, _ *emptyBody) (any, error) {
	size, _ := strconv.Atoi(r.FormValue("size"))
	if currentSize := len(p.listNodesInZone(zone)); size < currentSize {
		return nil, newBadRequestError(
			"the sandbox cannot resize an instance group down from %d to %d; use deleteInstances", currentSize, size)
	}
	for len(p.listNodesInZone(zone)) < size {
		p.nodes = append(p.nodes, p.newNode(zone))
	}
	a.store.recordEvent(Update, "pool", p.api.Name, "size")
	go p.cluster.syncNodesBestEffort()
	return newComputeOperation(a.store, toResourcePath(r.URL.Path), nil)
}

func (a *instanceGroupAPI) deleteInstances(
	r *http.Request, p *pool, zone string, body *compute.InstanceGroupManagersDeleteInstancesRequest,
) (any, error) {
	var nodesToDelete []*node
	for _, instance := range body.Instances {
		index := slices.IndexFunc(p.nodes, func(n *node) bool {
			return n.name == path.Base(instance) && n.zone == zone && !n.deleting
		})
		if index >= 0 {
			nodesToDelete = append(nodesToDelete, p.nodes[index])
		} else if !body.SkipInstancesOnValidationError {
			return nil, newBadRequestError("%s is not a member of the group", instance)
		}
	}
	for _, n := range nodesToDelete {
		n.deleting = true
		a.store.recordEvent(Update, "pool", p.api.Name, NodeDeleted)
	}
	time.AfterFunc(a.operationTime, func() {
		a.store.withLock(func() {
			p.nodes = slices.DeleteFunc(p.nodes, func(n *node) bool { return slices.Contains(nodesToDelete, n) })
		})
		p.cluster.syncNodesBestEffort()
	})
	return newComputeOperation(a.store, toResourcePath(r.URL.Path), nil)
}

func (a *instanceGroupAPI) listManagedInstances(_ *http.Request, p *pool, zone string, _ *emptyBody) (any, error) {
	var response compute.InstanceGroupManagersListManagedInstancesResponse
	for _, n := range p.listNodesInZone(zone) {
		response.ManagedInstances = append(response.ManagedInstances, newManagedInstance(p.cluster.project, n))
	}
	return response, nil
}

func newManagedInstance(project string, n *node) *compute.ManagedInstance {
	instance := &compute.ManagedInstance{
		Instance:       fmt.Sprintf("%sprojects/%s/zones/%s/instances/%s", computeLinkPrefix, project, n.zone, n.name),
		CurrentAction:  "NONE",
		InstanceStatus: "RUNNING",
	}
	if n.deleting {
		instance.CurrentAction = "DELETING"
	} else if n.provisionErr != nil {
		code, message, _ := strings.Cut(n.provisionErr.Error(), ": ")
		instance.CurrentAction, instance.InstanceStatus = "CREATING", ""
		instance.LastAttempt = &compute.ManagedInstanceLastAttempt{Errors: &compute.ManagedInstanceLastAttemptErrors{
			Errors: []*compute.ManagedInstanceLastAttemptErrorsErrors{{Code: code, Message: message}},
		}}
	}
	return instance
}

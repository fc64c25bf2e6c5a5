package cloud

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	container "google.golang.org/api/container/v1"
)

const (
	locationRoute = "/container/v1/projects/{project}/locations/{location}"
	clustersRoute = locationRoute + "/clusters"
	clusterRoute  = clustersRoute + "/{cluster}"
)

// gkeAPI serves the GKE API: clusters, node pools, operations and the server config.
type gkeAPI struct {
	router  *router
	backend *backend
}

func (g *gkeAPI) registerRoutes() {
	g.router.addRoute("GET "+locationRoute+"/operations/{operation}", gkeReaderRoles, g.backend.operations.getOperation)
	g.router.addRoute("GET "+locationRoute+"/serverConfig", gkeReaderRoles, g.getServerConfig)
	g.registerClusterRoutes()
	g.registerPoolRoutes()
}

func (g *gkeAPI) registerClusterRoutes() {
	g.router.addRoute("POST "+clustersRoute, gkeWriterRoles, g.createCluster)
	g.router.addRoute("GET "+clustersRoute, gkeReaderRoles, g.listClusters)
	g.addClusterRoute("GET", "", func(_ *http.Request, cl *cluster, _ *emptyBody) (any, error) {
		return newClusterResponse(cl), nil
	})
	g.addClusterRoute("PUT", "", func(r *http.Request, cl *cluster, body *struct{ Update map[string]any }) (any, error) {
		if body.Update["desiredNodePoolId"] != nil {
			return g.updatePoolFromClusterUpdate(r, cl, body.Update)
		}
		return cl.applyUpdate(body.Update)
	})
	g.addClusterRoute("POST", "/setResourceLabels",
		func(_ *http.Request, cl *cluster, body *container.SetLabelsRequest) (any, error) {
			return cl.applyUpdate(map[string]any{"resourceLabels": body.ResourceLabels})
		})
	g.addClusterRoute("POST", "/setMaintenancePolicy",
		func(_ *http.Request, cl *cluster, body *container.SetMaintenancePolicyRequest) (any, error) {
			return cl.applyUpdate(map[string]any{"maintenancePolicy": body.MaintenancePolicy})
		})
	g.addClusterRoute("DELETE", "", g.deleteCluster)
}

func (g *gkeAPI) registerPoolRoutes() {
	g.addClusterRoute("GET", "/nodePools/{pool}", func(r *http.Request, cl *cluster, _ *emptyBody) (any, error) {
		p, err := cl.findPool(r.PathValue("pool"))
		if err != nil {
			return nil, err
		}
		return newPoolResponse(p), nil
	})
	g.addClusterRoute("POST", "/nodePools",
		func(r *http.Request, cl *cluster, body *container.CreateNodePoolRequest) (any, error) {
			if err := cmp.Or(
				cl.checkIdle(),
				g.backend.faults.rejectIfBusy(r),
				g.backend.auth.checkActAsPermission(r, body.NodePool.Config.ServiceAccount),
			); err != nil {
				return nil, err
			}
			return createPool(cl, body.NodePool)
		})
	g.addPoolWriteRoute("DELETE", "", func(p *pool, _ *emptyBody) (any, error) { return p.startDeletion() })
	g.addPoolWriteRoute("PUT", "", (*pool).handleUpdateRequest)
	g.addPoolWriteRoute("POST", "/setSize", func(p *pool, body *container.SetNodePoolSizeRequest) (any, error) {
		return p.startUpdate("size", func() { p.resizeZones(int(body.NodeCount)) }), nil
	})
	g.addPoolWriteRoute("POST", "/setAutoscaling",
		func(p *pool, body *container.SetNodePoolAutoscalingRequest) (any, error) {
			if g.backend.faults.isEnabled(PolicyRefusal) {
				return nil, newFailedPreconditionError("Operation denied by an organization policy")
			}
			return p.startUpdate("autoscaling", func() { p.api.Autoscaling = body.Autoscaling }), nil
		})
	g.addPoolWriteRoute("POST", "/setManagement",
		func(p *pool, body *container.SetNodePoolManagementRequest) (any, error) {
			return p.startUpdate("management", func() { p.api.Management = body.Management }), nil
		})
}

// addClusterRoute registers a method of an existing cluster. suffix is appended to the cluster's path.
func (g *gkeAPI) addClusterRoute[Body any](
	method, suffix string, handler func(*http.Request, *cluster, *Body) (any, error),
) {
	roles := gkeWriterRoles
	if method == http.MethodGet {
		roles = gkeReaderRoles
	}
	g.router.addRoute(method+" "+clusterRoute+suffix, roles, func(r *http.Request, body *Body) (any, error) {
		cl, err := g.backend.store.findCluster(r.PathValue("project"), r.PathValue("location"), r.PathValue("cluster"))
		if err != nil {
			return nil, err
		}
		return handler(r, cl, body)
	})
}

// addPoolWriteRoute registers a method that modifies an existing pool. suffix is appended to the pool's path.
func (g *gkeAPI) addPoolWriteRoute[Body any](method, suffix string, handler func(*pool, *Body) (any, error)) {
	g.addClusterRoute(method, "/nodePools/{pool}"+suffix, func(r *http.Request, cl *cluster, body *Body) (any, error) {
		p, err := g.findWritablePool(r, cl, r.PathValue("pool"))
		if err != nil {
			return nil, err
		}
		return handler(p, body)
	})
}

// findWritablePool returns the named pool, and an error if an operation is running on the pool or on its cluster.
func (g *gkeAPI) findWritablePool(r *http.Request, cl *cluster, name string) (*pool, error) {
	p, err := cl.findPool(name)
	if err != nil {
		return nil, err
	}
	if p.api.Status != "RUNNING" && p.api.Status != "ERROR" {
		return nil, newOperationConflictError("node pool " + name)
	}
	return p, cmp.Or(cl.checkIdle(), g.backend.faults.rejectIfBusy(r))
}

func (g *gkeAPI) getServerConfig(*http.Request, *emptyBody) (any, error) {
	return container.ServerConfig{ValidNodeVersions: listValidNodeVersions(g.backend)}, nil
}

func (g *gkeAPI) listClusters(r *http.Request, _ *emptyBody) (any, error) {
	if err := checkServiceEnabled(g.backend.store, r, "container"); err != nil {
		return nil, err
	}
	project, location := r.PathValue("project"), r.PathValue("location")
	var response container.ListClustersResponse
	for _, cl := range g.backend.store.clusters {
		locationMatches := location == "-" || location == cl.api.Location
		if cl.project == project && locationMatches {
			response.Clusters = append(response.Clusters, newClusterResponse(cl))
		}
	}
	return response, nil
}

// createCluster rejects an invalid request immediately. For a failure that GKE detects only during provisioning, the
// operation fails and the cluster remains with status ERROR.
func (g *gkeAPI) createCluster(r *http.Request, body *container.CreateClusterRequest) (any, error) {
	b, project, location, spec := g.backend, r.PathValue("project"), r.PathValue("location"), body.Cluster
	if err := checkServiceEnabled(b.store, r, "container"); err != nil {
		return nil, err
	}
	candidate := &cluster{api: *spec, backend: b, project: project}
	candidate.api.Location = location
	candidate.applyDefaults()
	if err := validateCluster(&candidate.api); err != nil {
		return nil, err
	}
	defaultPool := newPool(candidate, &container.NodePool{Config: spec.NodeConfig})
	if err := b.capacity.checkQuota(defaultPool, int(spec.InitialNodeCount)*len(candidate.api.Locations)); err != nil {
		return nil, newAPIError(http.StatusForbidden, "%v", err)
	}
	provisionErr := checkControlPlaneRange(&candidate.api, b.store.clusters)
	if b.faults.isEnabled(Stockout) {
		provisionErr = errors.New("GCE_STOCKOUT: Google Compute Engine does not have enough resources available")
	}
	cl, err := addCluster(b, project, location, spec)
	if err != nil {
		return nil, err
	}
	return b.operations.startOperation(func() error {
		if provisionErr == nil {
			return cl.start()
		}
		b.store.withLock(func() { cl.api.Status, cl.api.StatusMessage = "ERROR", provisionErr.Error() })
		return provisionErr
	}), nil
}

func (g *gkeAPI) deleteCluster(_ *http.Request, cl *cluster, _ *emptyBody) (any, error) {
	if err := cl.checkIdle(); err != nil {
		return nil, err
	}
	store := g.backend.store
	store.clusters = slices.DeleteFunc(slices.Clone(store.clusters), func(other *cluster) bool { return other == cl })
	store.recordEvent(Delete, "cluster", cl.api.Name, "")
	go cl.stop()
	return g.backend.operations.startOperation(func() error { return nil }), nil
}

// updatePoolFromClusterUpdate handles the JSON fields of a ClusterUpdate in which desiredNodePoolId is set.
func (g *gkeAPI) updatePoolFromClusterUpdate(r *http.Request, cl *cluster, fields map[string]any) (any, error) {
	var update container.ClusterUpdate
	if err := patchObject(&update, fields); err != nil {
		return nil, err
	}
	p, err := g.findWritablePool(r, cl, update.DesiredNodePoolId)
	if err != nil {
		return nil, err
	}
	if update.DesiredNodePoolAutoscaling != nil {
		return p.startUpdate("autoscaling", func() { p.api.Autoscaling = update.DesiredNodePoolAutoscaling }), nil
	}
	return p.startNodeRecreation(func() {
		p.api.Config.ImageType = cmp.Or(update.DesiredImageType, p.api.Config.ImageType)
	}), nil
}

package cloud

import (
	"net/http"
	"path"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

const (
	computeLinkPrefix   = "https://www.googleapis.com/compute/v1/"
	computeProjectRoute = "/compute/v1/projects/{project}/"
	globalRoute         = computeProjectRoute + "global/"
	regionalRoute       = computeProjectRoute + "regions/{region}/"
	zonalRoute          = computeProjectRoute + "zones/{zone}/"
)

// toResourcePath returns the suffix of a self link or URL path that starts with "projects/", or all of link if it has
// no such suffix.
func toResourcePath(link string) string { return link[max(0, strings.Index(link, "projects/")):] }

// formatScopeLink returns the self link of the zone or region that contains the resource at resourcePath.
func formatScopeLink(resourcePath string) string {
	return computeLinkPrefix + path.Dir(path.Dir(resourcePath))
}

// computeAPI serves the Compute API's zones and its network resources: networks, subnets, firewalls and routers.
type computeAPI struct {
	router *router
	store  *store
}

func (a *computeAPI) registerRoutes() {
	a.router.addRoute("GET "+strings.TrimSuffix(zonalRoute, "/"), computeReaderRoles, getZone)

	collection[compute.Network]{
		router: a.router, store: a.store, kind: "network", route: globalRoute + "networks", writerRoles: ownerRoles,
		beforeCreate: func(_ *http.Request, _ string, network *compute.Network) error {
			network.RoutingConfig = &compute.NetworkRoutingConfig{RoutingMode: "REGIONAL"}
			return nil
		},
	}.registerRoutes()
	collection[compute.Firewall]{
		router: a.router, store: a.store, kind: "firewall", route: globalRoute + "firewalls", writerRoles: ownerRoles,
	}.registerRoutes()
	collection[compute.Router]{
		router: a.router, store: a.store, kind: "router", route: regionalRoute + "routers", writerRoles: ownerRoles,
	}.registerRoutes()

	subnets := collection[compute.Subnetwork]{
		router: a.router, store: a.store, kind: "subnet", route: regionalRoute + "subnetworks", writerRoles: ownerRoles,
		beforeDelete: a.checkSubnetUnused,
	}
	subnets.registerRoutes()
	subnets.addUpdateRoute("POST", "/expandIpCidrRange",
		func(_ *http.Request, subnet *compute.Subnetwork, body *compute.SubnetworksExpandIpCidrRangeRequest) error {
			subnet.IpCidrRange = body.IpCidrRange
			return nil
		})
}

func getZone(r *http.Request, _ *emptyBody) (any, error) {
	return compute.Zone{Name: r.PathValue("zone"), SelfLink: computeLinkPrefix + toResourcePath(r.URL.Path)}, nil
}

func (a *computeAPI) checkSubnetUnused(subnetPath string, _ *compute.Subnetwork) error {
	for _, cl := range a.store.clusters {
		if toResourcePath(cl.api.NetworkConfig.Subnetwork) == subnetPath {
			return newBadRequestError("%s is in use by cluster %s", subnetPath, cl.api.Name)
		}
	}
	for _, vm := range a.store.listObjects[compute.Instance]() {
		if toResourcePath(vm.NetworkInterfaces[0].Subnetwork) == subnetPath {
			return newBadRequestError("%s is in use by %s", subnetPath, vm.Name)
		}
	}
	return nil
}

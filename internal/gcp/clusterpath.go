package gcp

import (
	"fmt"
	"strings"
)

// ClusterPath is a cluster's resource name in the GKE API: projects/P/locations/L/clusters/C.
type ClusterPath string

// NewClusterPath returns the path of the named cluster.
func NewClusterPath(project, location, name string) ClusterPath {
	return ClusterPath(fmt.Sprintf("projects/%s/locations/%s/clusters/%s", project, location, name))
}

// SplitPoolID splits id, the provider's ID of a node pool, into the cluster's path and the pool's name.
func SplitPoolID(id string) (cluster ClusterPath, pool string) {
	path, pool, _ := strings.Cut(id, "/nodePools/")
	return ClusterPath(path), pool
}

// Project returns the cluster's project.
func (p ClusterPath) Project() string {
	project, _, _ := strings.Cut(strings.TrimPrefix(string(p), "projects/"), "/")
	return project
}

// locationPath returns the path of the cluster's location.
func (p ClusterPath) locationPath() string {
	location, _, _ := strings.Cut(string(p), "/clusters/")
	return location
}

package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	container "google.golang.org/api/container/v1"
	"google.golang.org/api/option"
)

// GKEClient calls the GKE API for one cluster. Methods that modify the cluster wait until their operation is done.
type GKEClient struct {
	Path ClusterPath
	// Statusf is called, if it is not nil, with the reason why an operation cannot start yet.
	Statusf func(format string, args ...any)

	client  *Client
	service *container.ProjectsLocationsService
}

// NewGKEClient returns a client for the cluster at path.
func (c *Client) NewGKEClient(ctx context.Context, path ClusterPath) (*GKEClient, error) {
	service, err := container.NewService(ctx,
		option.WithHTTPClient(c.httpClient), option.WithEndpoint(c.settings.ContainerRoot))
	if err != nil {
		return nil, err
	}
	return &GKEClient{Path: path, client: c, service: service.Projects.Locations}, nil
}

// Authorize wraps base so that its requests to the cluster's Kubernetes API carry the client's access token.
func (g *GKEClient) Authorize(base http.RoundTripper) http.RoundTripper {
	return g.client.Authorize(base)
}

// GetExpiry reports when the client's credentials expire.
func (g *GKEClient) GetExpiry(ctx context.Context) Expiry { return g.client.GetExpiry(ctx) }

// GetCluster returns the cluster, including its node pools.
func (g *GKEClient) GetCluster(ctx context.Context) (*container.Cluster, error) {
	cluster, err := callWithRetry(ctx, g.service.Clusters.Get(string(g.Path)).Context(ctx).Do)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", g.Path, err)
	}
	return cluster, nil
}

// ListClusters returns all clusters in the cluster's project.
func (g *GKEClient) ListClusters(ctx context.Context) ([]*container.Cluster, error) {
	allLocations := "projects/" + g.Path.Project() + "/locations/-"
	list, err := callWithRetry(ctx, g.service.Clusters.List(allLocations).Context(ctx).Do)
	if err != nil {
		return nil, fmt.Errorf("listing the clusters of project %s: %w", g.Path.Project(), err)
	}
	return list.Clusters, nil
}

// DeleteCluster deletes the cluster, including its node pools and workloads.
func (g *GKEClient) DeleteCluster(ctx context.Context) error {
	return g.runOperation(ctx, "deleting "+string(g.Path), g.service.Clusters.Delete(string(g.Path)).Context(ctx).Do)
}

// ListNodeVersions returns the versions with which GKE can create nodes in the cluster's location.
func (g *GKEClient) ListNodeVersions(ctx context.Context) ([]string, error) {
	config, err := callWithRetry(ctx, g.service.GetServerConfig(g.Path.locationPath()).Context(ctx).Do)
	if err != nil {
		return nil, fmt.Errorf("listing the GKE versions in %s: %w", g.Path.locationPath(), err)
	}
	versions := config.ValidNodeVersions
	for _, channel := range config.Channels {
		versions = append(versions, channel.ValidVersions...)
	}
	return versions, nil
}

// GetNodePool returns the named node pool, or nil if it does not exist.
func (g *GKEClient) GetNodePool(ctx context.Context, name string) (*container.NodePool, error) {
	pool, err := callWithRetry(ctx, g.service.Clusters.NodePools.Get(g.formatPoolPath(name)).Context(ctx).Do)
	if err != nil && !IsNotFound(err) {
		return nil, fmt.Errorf("reading node pool %s: %w", name, err)
	}
	return pool, nil
}

// GetMachineType returns the resources of machineType in zone.
func (g *GKEClient) GetMachineType(ctx context.Context, zone, machineType string) (MachineType, error) {
	return g.client.GetMachineType(ctx, FormatZonePath(g.Path.Project(), zone), machineType)
}

// SetAutoscaling replaces the autoscaling settings of pool. Nil settings disable autoscaling.
func (g *GKEClient) SetAutoscaling(ctx context.Context, pool string, settings *container.NodePoolAutoscaling) error {
	request := &container.SetNodePoolAutoscalingRequest{
		Autoscaling: cmp.Or(settings, &container.NodePoolAutoscaling{ForceSendFields: []string{"Enabled"}}),
	}
	return g.runOperation(ctx, "updating the autoscaling of node pool "+pool,
		g.service.Clusters.NodePools.SetAutoscaling(g.formatPoolPath(pool), request).Context(ctx).Do)
}

// ResizeNodePool sets the size of pool to perZone nodes in each of its zones.
func (g *GKEClient) ResizeNodePool(ctx context.Context, pool string, perZone int) error {
	request := &container.SetNodePoolSizeRequest{NodeCount: int64(perZone)}
	return g.runOperation(ctx, "resizing node pool "+pool,
		g.service.Clusters.NodePools.SetSize(g.formatPoolPath(pool), request).Context(ctx).Do)
}

// DeletePool deletes pool, if it still exists.
func (g *GKEClient) DeletePool(ctx context.Context, pool string) error {
	err := g.runOperation(ctx, "deleting node pool "+pool,
		g.service.Clusters.NodePools.Delete(g.formatPoolPath(pool)).Context(ctx).Do)
	if IsNotFound(err) {
		return nil
	}
	return err
}

// SetDNSEndpoint allows or blocks external traffic to the cluster's IAM-authorized DNS endpoint. It does nothing if the
// setting already has that value.
func (g *GKEClient) SetDNSEndpoint(ctx context.Context, allowTraffic bool) error {
	cluster, err := g.GetCluster(ctx)
	if err != nil {
		return err
	}
	if _, current := GetDNSEndpoint(cluster); current == allowTraffic {
		return nil
	}
	request := &container.UpdateClusterRequest{Update: &container.ClusterUpdate{
		DesiredControlPlaneEndpointsConfig: &container.ControlPlaneEndpointsConfig{
			DnsEndpointConfig: &container.DNSEndpointConfig{
				AllowExternalTraffic: allowTraffic, ForceSendFields: []string{"AllowExternalTraffic"},
			},
		},
	}}
	return g.runOperation(ctx, "updating the DNS endpoint of "+string(g.Path),
		g.service.Clusters.Update(string(g.Path), request).Context(ctx).Do)
}

// GetDNSEndpoint returns the host name of the DNS endpoint of cluster, and whether it allows external traffic.
func GetDNSEndpoint(cluster *container.Cluster) (host string, allowsTraffic bool) {
	if endpoints := cluster.ControlPlaneEndpointsConfig; endpoints != nil && endpoints.DnsEndpointConfig != nil {
		return endpoints.DnsEndpointConfig.Endpoint, endpoints.DnsEndpointConfig.AllowExternalTraffic
	}
	return "", false
}

func (g *GKEClient) formatPoolPath(name string) string { return string(g.Path) + "/nodePools/" + name }

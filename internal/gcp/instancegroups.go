package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/retry"
)

// A node pool has one managed instance group in each of its zones. The GKE API sets one size for all of them and
// chooses which nodes to delete. The Compute API can resize a single group and delete specific nodes.

// InstanceGroupUpdatePermission is the IAM permission that is required to resize an instance group or delete its nodes.
const InstanceGroupUpdatePermission = "compute.instanceGroupManagers.update"

// getGroupPathsByZone returns the paths of the instance groups of pool. A zone has two during a blue-green upgrade.
func getGroupPathsByZone(pool *container.NodePool) map[string][]string {
	groupPaths := map[string][]string{}
	for _, groupURL := range pool.InstanceGroupUrls {
		_, suffix, _ := strings.Cut(groupURL, "/projects/")
		zone := path.Base(path.Dir(path.Dir(suffix)))
		groupPaths[zone] = append(groupPaths[zone], "projects/"+suffix)
	}
	return groupPaths
}

func getSingleGroupPath(pool *container.NodePool, zone string) (string, error) {
	groupPaths := getGroupPathsByZone(pool)[zone]
	if len(groupPaths) != 1 {
		return "", fmt.Errorf("node pool %s has %d instance groups in %s, expected 1; if GKE is upgrading it, "+
			"retry after the upgrade", pool.Name, len(groupPaths), zone)
	}
	return groupPaths[0], nil
}

// GetTargetSizes returns the target size of pool in each zone.
func (g *GKEClient) GetTargetSizes(ctx context.Context, pool *container.NodePool) (map[string]int, error) {
	sizes := map[string]int{}
	for zone, groupPaths := range getGroupPathsByZone(pool) {
		for _, groupPath := range groupPaths {
			group, err := g.client.callCompute[struct{ TargetSize int }](ctx, http.MethodGet, groupPath)
			// A pool that has failed or is being deleted may list a group that does not exist.
			isExpectedError := IsNotFound(err) && pool.Status != "RUNNING"
			if err != nil && !isExpectedError {
				return nil, err
			}
			sizes[zone] += group.TargetSize
		}
	}
	return sizes, nil
}

// FindClusterOfNode returns a client for the cluster whose pool named poolName contains nodeName. project and zone are
// those of the node's VM.
func (c *Client) FindClusterOfNode(ctx context.Context, project, zone, poolName, nodeName string) (*GKEClient, error) {
	g, err := c.NewGKEClient(ctx, NewClusterPath(project, "-", "-"))
	if err != nil {
		return nil, err
	}
	clusters, err := g.ListClusters(ctx)
	if err != nil {
		return nil, err
	}
	isNode := func(instance managedInstance) bool { return instance.name() == nodeName }
	for _, cluster := range clusters {
		for _, pool := range cluster.NodePools {
			if pool.Name != poolName {
				continue
			}
			for _, groupPath := range getGroupPathsByZone(pool)[zone] {
				instances, err := c.listManagedInstances(ctx, groupPath)
				if err != nil || slices.ContainsFunc(instances, isNode) {
					g.Path = NewClusterPath(project, cluster.Location, cluster.Name)
					return g, err
				}
			}
		}
	}
	return nil, fmt.Errorf("no GKE cluster in project %s contains node %s", project, nodeName)
}

// CanUpdateInstanceGroups reports whether the caller has InstanceGroupUpdatePermission. It returns true if the check
// itself fails, so that the update is still attempted.
func (g *GKEClient) CanUpdateInstanceGroups(ctx context.Context) bool {
	endpoint := g.client.settings.ResourceManagerRoot + "projects/" + g.Path.Project() + ":testIamPermissions"
	request := map[string]any{"permissions": []string{InstanceGroupUpdatePermission}}
	granted, err := g.client.callJSON[struct{ Permissions []string }](ctx, http.MethodPost, endpoint, request)
	return err != nil || len(granted.Permissions) > 0
}

// ResizeZone sets the size of pool in zone. It returns before the nodes exist.
func (g *GKEClient) ResizeZone(ctx context.Context, pool *container.NodePool, zone string, size int) error {
	groupPath, err := getSingleGroupPath(pool, zone)
	if err != nil {
		return err
	}
	return g.client.runGroupOperation(ctx, groupPath, fmt.Sprint("resize?size=", size), nil)
}

// RemoveNodes deletes the named nodes of pool in zone, reduces its size accordingly, and waits until they are deleted.
func (g *GKEClient) RemoveNodes(ctx context.Context, pool *container.NodePool, zone string, names []string) error {
	groupPath, err := getSingleGroupPath(pool, zone)
	if err != nil {
		return err
	}
	instancePaths := make([]string, len(names))
	for i, name := range names {
		instancePaths[i] = "zones/" + zone + "/instances/" + name
	}
	// An earlier attempt may already be deleting some of them.
	request := map[string]any{"instances": instancePaths, "skipInstancesOnValidationError": true}
	if err := g.client.runGroupOperation(ctx, groupPath, "deleteInstances", request); err != nil {
		return err
	}
	return retry.PollUntil(ctx, func() (string, error) {
		instances, err := g.client.listManagedInstances(ctx, groupPath)
		for _, instance := range instances {
			if slices.Contains(names, instance.name()) {
				return instance.name() + " to be deleted", nil
			}
		}
		return "", err
	})
}

// ListFailingNodes returns the nodes of pool in zone whose creation keeps failing, and the error of the last one.
func (g *GKEClient) ListFailingNodes(
	ctx context.Context, pool *container.NodePool, zone string,
) (names []string, reason string, err error) {
	groupPath, err := getSingleGroupPath(pool, zone)
	if err != nil {
		return nil, "", err
	}
	instances, err := g.client.listManagedInstances(ctx, groupPath)
	for _, instance := range instances {
		isCreating := instance.CurrentAction == "CREATING" && instance.InstanceStatus != "RUNNING"
		if failures := instance.LastAttempt.Errors.Errors; isCreating && len(failures) > 0 {
			names, reason = append(names, instance.name()), failures[0].Code+": "+failures[0].Message
		}
	}
	return names, reason, err
}

type computeErrorList struct {
	Errors []struct{ Code, Message string }
}

type managedInstance struct {
	Instance, InstanceStatus, CurrentAction string
	LastAttempt                             struct{ Errors computeErrorList }
}

func (m managedInstance) name() string { return path.Base(m.Instance) }

func (c *Client) listManagedInstances(ctx context.Context, groupPath string) ([]managedInstance, error) {
	type page struct {
		ManagedInstances []managedInstance
		NextPageToken    string
	}
	var instances []managedInstance
	for pageToken := ""; ; {
		pagePath := groupPath + "/listManagedInstances?pageToken=" + url.QueryEscape(pageToken)
		response, err := c.callCompute[page](ctx, http.MethodPost, pagePath)
		instances, pageToken = append(instances, response.ManagedInstances...), response.NextPageToken
		if pageToken == "" || err != nil {
			return instances, err
		}
	}
}

// runGroupOperation calls method on the instance group at groupPath, and waits for the resulting operation.
func (c *Client) runGroupOperation(ctx context.Context, groupPath, method string, body any) error {
	type zoneOperation struct {
		Name, Status string
		Error        computeErrorList
	}
	operation, err := c.callJSON[zoneOperation](ctx, http.MethodPost, c.settings.ComputeRoot+groupPath+"/"+method, body)
	zonePath := path.Dir(path.Dir(groupPath))
	// The wait method returns when the operation is done, or after about two minutes.
	for err == nil && operation.Status != "DONE" {
		waitPath := zonePath + "/operations/" + operation.Name + "/wait"
		operation, err = c.callCompute[zoneOperation](ctx, http.MethodPost, waitPath)
	}
	if err == nil && len(operation.Error.Errors) > 0 {
		err = errors.New(operation.Error.Errors[0].Message)
	}
	if err != nil {
		return fmt.Errorf("%s/%s: %w", groupPath, method, err)
	}
	return nil
}

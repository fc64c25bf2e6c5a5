package capacity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kubestate"
	"github.com/poolshift/poolshift/internal/scheduling"
	"github.com/poolshift/poolshift/internal/textformat"
	"github.com/poolshift/poolshift/internal/validate"
)

// CheckZones checks that each of pool's zones offers its machine type and its accelerators.
func CheckZones(ctx context.Context, cloud Cloud, pool *container.NodePool) error {
	var group errgroup.Group
	for _, zone := range pool.Locations {
		group.Go(func() error {
			_, err := cloud.GetMachineType(ctx, zone, pool.Config.MachineType)
			return err
		})
		for _, accelerator := range pool.Config.Accelerators {
			group.Go(func() error {
				isOffered, err := cloud.HasAccelerator(ctx, zone, accelerator.AcceleratorType)
				if !isOffered && err == nil {
					return fmt.Errorf("gpu.type: there is no %s in %s", accelerator.AcceleratorType, zone)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; set zones to those that offer it", err)
	}
	return nil
}

// CheckNodeCompatibility checks the nodes of option, which is that of request's successor, against what the draining
// pods need besides capacity. force skips the check of disk types.
func (s Simulator) CheckNodeCompatibility(
	ctx context.Context, log Logger, request SchedulingRequest, option scheduling.ScaleUpOption, force bool,
) error {
	var nodes []*corev1.Node
	for _, zone := range option.Zones {
		nodes = append(nodes, zone.Template)
	}
	if len(nodes) == 0 {
		return nil
	}
	old, machineType := FindPool(s.Cluster.NodePools, request.Draining.Pools[0]), request.Successor.Config.MachineType
	if skipping := scheduling.ListDaemonSetsSkippingNode(s.Cache, old.Name, nodes[0]); len(skipping) > 0 {
		log.Warnf("these DaemonSets run on %s, and their selectors and tolerations exclude the new pool:%s",
			old.Name, textformat.FormatList(skipping))
	}
	if gcp.GetMachineFamily(old.Config.MachineType) == gcp.GetMachineFamily(machineType) || force {
		return nil
	}
	return checkDiskTypes(ctx, s.Cloud, log, machineType, scheduling.ListMovingDisks(s.Cache, request.Draining, nodes))
}

func checkDiskTypes(ctx context.Context, cloud Cloud, log Logger, machineType string, disks []scheduling.Disk) error {
	problems := make([]string, len(disks))
	var group errgroup.Group
	group.SetLimit(16)
	for i, disk := range disks {
		group.Go(func() (err error) {
			diskType := "pd-balanced"
			if disk.Path != "" {
				diskType, err = cloud.GetDiskType(ctx, disk.Path)
			}
			if problem := gcp.ValidateDiskType(machineType, diskType); problem != nil {
				problems[i] = fmt.Sprintf("%s, volume %s: %v", disk.Workload, disk.Volume, problem)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		log.Warnf("a volume's disk cannot be read, so its type is not checked: %v", err)
	}
	if problems = slices.DeleteFunc(problems, func(line string) bool { return line == "" }); len(problems) > 0 {
		return fmt.Errorf("machineType: these workloads could not attach their disks on %s:%s\nChoose a machine family that "+
			"supports the disks, or move the data to new disks first; drain.force skips this check",
			machineType, textformat.FormatList(problems))
	}
	return nil
}

// checkDrainable fails if a pod in scope has an invalid annotation, or if this process seems to run in scope.
func checkDrainable(cache *kubestate.Cache, scope kubestate.Scope) error {
	const selfFormat = "this process seems to run in %s, which the drain would stop: " +
		"run it from another pool, or from outside the cluster"
	hostname, _ := os.Hostname() // No pod has an empty name.
	// In a container, HOSTNAME holds the name of its pod.
	ownHostnames, problems := []string{hostname, os.Getenv("HOSTNAME")}, map[string]bool{}
	for _, node := range cache.ListNodesIn(scope) {
		if slices.Contains(ownHostnames, node.Name) {
			problems[fmt.Sprintf(selfFormat, "node "+node.Name)] = true
		}
		for _, pod := range cache.ListPodsOnNode(node) {
			if !kubestate.IsMovable(pod) {
				continue
			}
			overrides := cache.GetOverrides(pod)
			if overrides.ParseError != "" {
				problems[overrides.ParseError] = true
			}
			isExplicitlyMovable := overrides.Move == kubestate.MoveEvict || overrides.Move == kubestate.MoveSurge
			if slices.Contains(ownHostnames, getPodHostname(pod)) && !isExplicitlyMovable {
				problems[fmt.Sprintf(selfFormat+". If that pod only has the same hostname, set %s on it to evict or overlap",
					"pod "+pod.Namespace+"/"+pod.Name, kubestate.MoveAnnotation)] = true
			}
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("no pod has been moved off %s:%s",
		strings.Join(scope.Pools, ", "), textformat.FormatList(slices.Sorted(maps.Keys(problems))))
}

// getPodHostname truncates a long name as the kubelet does.
func getPodHostname(pod *corev1.Pod) string {
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), 63)], "-.")
}

// MayRestartControlPlane reports whether draining pools leaves a zonal cluster with no enabled autoscaler.
func MayRestartControlPlane(cluster *container.Cluster, pools []string, successorHasAutoscaler bool) bool {
	keepsAutoscaler := func(pool *container.NodePool) bool {
		return HasAutoscaler(pool) && !slices.Contains(pools, pool.Name)
	}
	return validate.IsZone(cluster.Location) && !successorHasAutoscaler &&
		slices.ContainsFunc(cluster.NodePools, HasAutoscaler) && !slices.ContainsFunc(cluster.NodePools, keepsAutoscaler)
}

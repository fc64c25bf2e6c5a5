package gcp

import (
	"context"
	"net/http"
	"net/netip"
	"path"
	"strings"
)

// reservedSubnetAddresses is the number of addresses that Google reserves in each subnet.
const reservedSubnetAddresses = 4

// GetAvailableQuotas returns the unused amount of each of the project's quotas in region, by metric. It omits unlimited
// quotas.
func (g *GKEClient) GetAvailableQuotas(ctx context.Context, region string) (map[string]float64, error) {
	type quota struct {
		Metric       string
		Limit, Usage float64
	}
	regionPath := "projects/" + g.Path.Project() + "/regions/" + region
	response, err := g.client.callCompute[struct{ Quotas []quota }](ctx, http.MethodGet, regionPath)
	unused := map[string]float64{}
	for _, q := range response.Quotas {
		// Spot VMs use the standard quota until a preemptible quota has been granted.
		usesStandardQuota := q.Limit == 0 && strings.HasPrefix(q.Metric, "PREEMPTIBLE_")
		if isUnlimited := q.Limit < 0; !isUnlimited && !usesStandardQuota {
			unused[q.Metric] = q.Limit - q.Usage
		}
	}
	return unused, err
}

// CountFreeReservedVMs returns the number of unused VMs in the named reservation, or 0 if it does not exist in zone.
func (g *GKEClient) CountFreeReservedVMs(ctx context.Context, zone, name string) (int, error) {
	project := g.Path.Project()
	if owner, sharedName, ok := strings.Cut(strings.TrimPrefix(name, "projects/"), "/reservations/"); ok {
		project, name = owner, sharedName
	}
	type reservation struct {
		SpecificReservation struct {
			Count      int `json:"count,string"`
			InUseCount int `json:"inUseCount,string"`
		}
	}
	response, err := g.client.callCompute[reservation](ctx, http.MethodGet,
		FormatZonePath(project, zone)+"/reservations/"+name)
	if IsNotFound(err) {
		return 0, nil
	}
	return response.SpecificReservation.Count - response.SpecificReservation.InUseCount, err
}

// CountSubnetAddresses returns the number of addresses in the primary range of subnet that VMs can use.
func (g *GKEClient) CountSubnetAddresses(ctx context.Context, subnet string) (int, error) {
	response, err := g.client.callCompute[struct{ IPCidrRange netip.Prefix }](ctx, http.MethodGet, subnet)
	return 1<<(32-max(0, response.IPCidrRange.Bits())) - reservedSubnetAddresses, err
}

// GetDiskType returns the type of the zonal or regional disk at diskPath.
func (g *GKEClient) GetDiskType(ctx context.Context, diskPath string) (string, error) {
	// The CSI driver writes UNSPECIFIED for a disk in the cluster's own project.
	diskPath = strings.Replace(diskPath, "projects/UNSPECIFIED/", "projects/"+g.Path.Project()+"/", 1)
	response, err := g.client.callCompute[struct{ Type string }](ctx, http.MethodGet, diskPath)
	return path.Base(response.Type), err
}

// HasAccelerator reports whether zone offers acceleratorType.
func (g *GKEClient) HasAccelerator(ctx context.Context, zone, acceleratorType string) (bool, error) {
	return g.client.ResourceExists(ctx, FormatZonePath(g.Path.Project(), zone)+"/acceleratorTypes/"+acceleratorType)
}

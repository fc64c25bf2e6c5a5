package cloud

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

// capacityAPI serves the Compute API's quotas, reservations, machine types and accelerator types.
type capacityAPI struct {
	router   *router
	store    *store
	faults   *faultSet
	capacity *capacity
}

func (a *capacityAPI) registerRoutes() {
	a.router.addRoute("GET "+strings.TrimSuffix(regionalRoute, "/"), computeReaderRoles, a.getRegion)
	a.router.addRoute("GET "+zonalRoute+"reservations/{name}", computeReaderRoles, a.getReservation)
	a.router.addRoute("GET "+zonalRoute+"machineTypes/{name}", computeReaderRoles, a.getMachineType)
	a.router.addRoute("GET "+zonalRoute+"acceleratorTypes/{name}", computeReaderRoles, a.getAcceleratorType)
}

func (a *capacityAPI) getRegion(r *http.Request, _ *emptyBody) (any, error) {
	if err := checkServiceEnabled(a.store, r, "compute"); err != nil {
		return nil, err
	}
	if a.faults.isEnabled(HiddenQuotas) {
		return nil, newAPIError(http.StatusForbidden, "Required 'compute.regions.get' permission")
	}
	region := compute.Region{Name: r.PathValue("region"), Quotas: []*compute.Quota{{Metric: "PREEMPTIBLE_CPUS"}}}
	for _, metric := range slices.Sorted(maps.Keys(a.capacity.quotas)) {
		region.Quotas = append(region.Quotas, &compute.Quota{
			Metric: metric, Limit: a.capacity.quotas[metric], Usage: a.capacity.sumQuotaUsage(metric),
		})
	}
	return region, nil
}

func (a *capacityAPI) getReservation(r *http.Request, _ *emptyBody) (any, error) {
	reservation := getZonalName(r)
	vmCount, exists := a.capacity.reservations[reservation]
	if !exists {
		return nil, newNotFoundError("reservation " + reservation.name)
	}
	return compute.Reservation{
		Name: reservation.name,
		SpecificReservation: &compute.AllocationSpecificSKUReservation{
			Count: int64(vmCount), InUseCount: int64(a.capacity.countReservedNodes(reservation)),
		},
	}, nil
}

func (a *capacityAPI) getMachineType(r *http.Request, _ *emptyBody) (any, error) {
	if a.capacity.unavailableTypes[getZonalName(r)] {
		return nil, newNotFoundError(r.PathValue("name"))
	}
	return parseMachineType(r.PathValue("name"))
}

func (a *capacityAPI) getAcceleratorType(r *http.Request, _ *emptyBody) (any, error) {
	if a.capacity.unavailableTypes[getZonalName(r)] {
		return nil, newNotFoundError(r.PathValue("name"))
	}
	return compute.AcceleratorType{Name: r.PathValue("name")}, nil
}

func getZonalName(r *http.Request) zonalName {
	return zonalName{zone: r.PathValue("zone"), name: r.PathValue("name")}
}

package cloud

import (
	"net/http"
	"strings"

	serviceusage "google.golang.org/api/serviceusage/v1"
)

// completedServiceOperation is the response to every Service Usage write.
var completedServiceOperation = serviceusage.Operation{Name: "operations/noop", Done: true}

// serviceUsageAPI serves the Service Usage API, which enables and disables the other APIs in a project.
type serviceUsageAPI struct {
	router *router
	store  *store
}

func (a *serviceUsageAPI) registerRoutes() {
	const servicesRoute = "serviceusage.googleapis.com/v1/projects/{project}/services"
	a.router.addRoute("GET "+servicesRoute, serviceReaderRoles, a.listServices)
	a.router.addRoute("GET "+servicesRoute+"/{service}", serviceReaderRoles, a.getService)
	a.router.addRoute("POST "+servicesRoute+"/batchEnable", ownerRoles, a.batchEnableServices)
	a.router.addRoute("POST "+servicesRoute+"/{service}/enable", ownerRoles, a.enableService)
	a.router.addRoute("POST "+servicesRoute+"/{service}/disable", ownerRoles, a.disableService)
}

func (a *serviceUsageAPI) listServices(r *http.Request, _ *emptyBody) (any, error) {
	var response serviceusage.ListServicesResponse
	for resourcePath, object := range a.store.objects {
		if strings.HasPrefix(resourcePath, formatServicePath(r.PathValue("project"), "")) {
			response.Services = append(response.Services, object.(*serviceusage.GoogleApiServiceusageV1Service))
		}
	}
	return response, nil
}

func (a *serviceUsageAPI) getService(r *http.Request, _ *emptyBody) (any, error) {
	if service := a.store.objects[formatServicePath(r.PathValue("project"), r.PathValue("service"))]; service != nil {
		return service, nil
	}
	return map[string]string{"state": "DISABLED"}, nil
}

func (a *serviceUsageAPI) batchEnableServices(
	r *http.Request, body *serviceusage.BatchEnableServicesRequest,
) (any, error) {
	enableServices(a.store, r.PathValue("project"), body.ServiceIds...)
	return completedServiceOperation, nil
}

func (a *serviceUsageAPI) enableService(r *http.Request, _ *emptyBody) (any, error) {
	enableServices(a.store, r.PathValue("project"), r.PathValue("service"))
	return completedServiceOperation, nil
}

func (a *serviceUsageAPI) disableService(r *http.Request, _ *emptyBody) (any, error) {
	servicePath := formatServicePath(r.PathValue("project"), r.PathValue("service"))
	return completedServiceOperation, a.store.deleteObject("api", servicePath)
}

func formatServicePath(project, service string) string {
	return "projects/" + project + "/services/" + service
}

// enableServices enables services, such as "compute.googleapis.com", in project. store.mu must be held.
func enableServices(store *store, project string, services ...string) {
	for _, name := range services {
		servicePath := formatServicePath(project, name)
		service := &serviceusage.GoogleApiServiceusageV1Service{Name: servicePath, State: "ENABLED"}
		_ = store.insertObject("api", servicePath, service) // Fails only if the service is already enabled.
	}
}

// checkServiceEnabled returns an error unless api, such as "compute", is enabled in the project of r. store.mu must be
// held.
func checkServiceEnabled(store *store, r *http.Request, api string) error {
	if store.objects[formatServicePath(r.PathValue("project"), api+".googleapis.com")] == nil {
		return newAPIError(http.StatusForbidden,
			"%s.googleapis.com has not been used in this project or is disabled", api)
	}
	return nil
}

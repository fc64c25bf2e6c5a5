package cloud

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	resourcemanager "google.golang.org/api/cloudresourcemanager/v1"
	iam "google.golang.org/api/iam/v1"
)

// KeyMarker is the prefix of the private key in every service account key, so that a test can search for leaks.
const KeyMarker = "sandbox-private-key-"

// projectNumber is the number of every project.
const projectNumber = 123456789012

// iamAPI serves projects and IAM policies, service accounts and their keys, and workload identity pools and providers.
type iamAPI struct {
	router *router
	store  *store
	faults *faultSet
	auth   *authorizer
	// accountReadCounts counts the reads of each service account, by resource path. It is guarded by store.mu.
	accountReadCounts map[string]int
}

func (a *iamAPI) registerRoutes() {
	const projectRoute = "cloudresourcemanager.googleapis.com/v1/projects/{project}"
	a.router.addRoute("GET "+projectRoute, projectReaderRoles, a.getProject)
	a.router.addRoute("POST "+projectRoute+"/testIamPermissions", noRoleRequired, a.testPermissions)
	a.registerPolicyRoutes(projectRoute, projectReaderRoles, getProjectPath)

	const accountsRoute = "iam.googleapis.com/v1/projects/{project}/serviceAccounts"
	a.router.addRoute("POST "+accountsRoute, ownerRoles, a.createAccount)
	a.router.addRoute("GET "+accountsRoute+"/{email}", accountReaderRoles, a.getAccount)
	a.router.addRoute("DELETE "+accountsRoute+"/{email}", ownerRoles, a.deleteAccount)
	a.registerPolicyRoutes(accountsRoute+"/{email}", accountReaderRoles, getAccountPath)

	const keysRoute = accountsRoute + "/{email}/keys"
	a.router.addRoute("POST "+keysRoute, ownerRoles, a.createKey)
	a.router.addRoute("GET "+keysRoute+"/{key}", accountReaderRoles, a.getKey)
	a.router.addRoute("DELETE "+keysRoute+"/{key}", ownerRoles, a.deleteKey)

	const poolsRoute = "iam.googleapis.com/v1/projects/{project}/locations/global/workloadIdentityPools"
	a.registerFederationRoutes[iam.WorkloadIdentityPool]("identity-pool", poolsRoute, "workloadIdentityPoolId")
	a.registerFederationRoutes[iam.WorkloadIdentityPoolProvider](
		"identity-provider", poolsRoute+"/{pool}/providers", "workloadIdentityPoolProviderId")
}

// registerPolicyRoutes registers getIamPolicy and setIamPolicy for the resources at route.
func (a *iamAPI) registerPolicyRoutes(route string, readerRoles []string, getResourcePath func(*http.Request) string) {
	a.router.addRoute("POST "+route+"/getIamPolicy", readerRoles, func(r *http.Request, _ *emptyBody) (any, error) {
		return a.store.getPolicy(getResourcePath(r)), nil
	})
	a.router.addRoute("POST "+route+"/setIamPolicy", ownerRoles,
		func(r *http.Request, body *iam.SetIamPolicyRequest) (any, error) {
			resourcePath := getResourcePath(r)
			if body.Policy.Etag != a.store.getPolicy(resourcePath).Etag {
				return nil, newAPIError(http.StatusConflict, "there were concurrent policy changes")
			}
			body.Policy.Etag = base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(a.store.allocateSerial())))
			a.store.objects[resourcePath+"/policy"] = body.Policy
			a.store.recordEvent(Update, "iam-policy", path.Base(resourcePath), "")
			return body.Policy, nil
		})
}

// registerFederationRoutes registers create, get, patch and delete for the workload identity resources of type T.
// idParameter is the query parameter that holds the ID of a new resource.
func (a *iamAPI) registerFederationRoutes[T any](kind, route, idParameter string) {
	completed := iam.Operation{Name: "operations/noop", Done: true}
	a.router.addRoute("POST "+route, ownerRoles, func(r *http.Request, body *T) (any, error) {
		resourcePath := r.URL.Path + "/" + r.URL.Query().Get(idParameter)
		name := strings.Replace(resourcePath, "/v1/"+getProjectPath(r), "projects/"+strconv.Itoa(projectNumber), 1)
		if err := patchObject(body, map[string]any{"name": name, "state": "ACTIVE"}); err != nil {
			return nil, err
		}
		return completed, a.store.insertObject(kind, resourcePath, body)
	})
	a.router.addRoute("GET "+route+"/{id}", ownerRoles, func(r *http.Request, _ *emptyBody) (any, error) {
		return a.store.getObject[T](r.URL.Path)
	})
	a.router.addRoute("PATCH "+route+"/{id}", ownerRoles, func(r *http.Request, body *map[string]any) (any, error) {
		object, err := a.store.getObject[T](r.URL.Path)
		if err != nil {
			return nil, err
		}
		a.store.recordEvent(Update, kind, r.PathValue("id"), "")
		return completed, patchObject(object, *body)
	})
	a.router.addRoute("DELETE "+route+"/{id}", ownerRoles, func(r *http.Request, _ *emptyBody) (any, error) {
		return completed, a.store.deleteObject(kind, r.URL.Path)
	})
}

func (a *iamAPI) getProject(r *http.Request, _ *emptyBody) (any, error) {
	// The quota project of a service account is its own project, which must have the API enabled. That of a user is a
	// Google-owned project.
	if strings.HasPrefix(a.auth.getCaller(r), "serviceAccount:") {
		if err := checkServiceEnabled(a.store, r, "cloudresourcemanager"); err != nil {
			return nil, err
		}
	}
	return resourcemanager.Project{
		ProjectId: r.PathValue("project"), ProjectNumber: projectNumber, LifecycleState: "ACTIVE",
	}, nil
}

// testPermissions treats every requested permission as the permission to resize an instance group.
func (a *iamAPI) testPermissions(r *http.Request, body *resourcemanager.TestIamPermissionsRequest) (any, error) {
	if !a.auth.hasRole(a.auth.getCaller(r), getProjectPath(r), vmWriterRoles...) {
		body.Permissions = nil
	}
	return body, nil
}

func (a *iamAPI) createAccount(r *http.Request, body *iam.CreateServiceAccountRequest) (any, error) {
	account, project := body.ServiceAccount, r.PathValue("project")
	account.Email, account.ProjectId = body.AccountId+"@"+project+".iam.gserviceaccount.com", project
	account.Name = "projects/" + project + "/serviceAccounts/" + account.Email
	account.UniqueId = strconv.Itoa(a.store.allocateSerial())
	if err := checkServiceEnabled(a.store, r, "iam"); err != nil {
		return nil, err
	}
	return account, a.store.insertObject("service-account", formatAccountPath(account.Email), account)
}

func (a *iamAPI) getAccount(r *http.Request, _ *emptyBody) (any, error) {
	// The provider reads a new account twice to confirm that it exists, and then a third time for its fields.
	accountPath := getAccountPath(r)
	a.accountReadCounts[accountPath]++
	if a.accountReadCounts[accountPath] == 3 && a.faults.isEnabled(LateAccounts) {
		return nil, newNotFoundError(accountPath)
	}
	return a.store.getObject[iam.ServiceAccount](accountPath)
}

func (a *iamAPI) deleteAccount(r *http.Request, _ *emptyBody) (any, error) {
	return emptyBody{}, a.store.deleteObject("service-account", getAccountPath(r))
}

// createKey returns the private key in its response, and does not store it.
func (a *iamAPI) createKey(r *http.Request, _ *emptyBody) (any, error) {
	id := strconv.Itoa(a.store.allocateSerial())
	storedKey := iam.ServiceAccountKey{
		Name: strings.TrimPrefix(r.URL.Path, "/v1/") + "/" + id, KeyAlgorithm: "KEY_ALG_RSA_2048",
	}
	response := storedKey
	keyFile := fmt.Appendf(nil, `{"type":"service_account","private_key":%q}`, KeyMarker+rand.Text())
	response.PrivateKeyData = base64.StdEncoding.EncodeToString(keyFile)
	return response, a.store.insertObject("service-account-key", getAccountPath(r)+"/keys/"+id, &storedKey)
}

func (a *iamAPI) getKey(r *http.Request, _ *emptyBody) (any, error) {
	return a.store.getObject[iam.ServiceAccountKey](getKeyPath(r))
}

func (a *iamAPI) deleteKey(r *http.Request, _ *emptyBody) (any, error) {
	return emptyBody{}, a.store.deleteObject("service-account-key", getKeyPath(r))
}

func formatAccountPath(email string) string { return "serviceAccounts/" + email }

// getAccountPath returns the resource path of the service account in r's URL.
func getAccountPath(r *http.Request) string { return formatAccountPath(r.PathValue("email")) }

// getKeyPath returns the resource path of the service account key in r's URL.
func getKeyPath(r *http.Request) string { return getAccountPath(r) + "/keys/" + r.PathValue("key") }

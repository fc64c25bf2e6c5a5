package cloud

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	iam "google.golang.org/api/iam/v1"
)

// AdminToken is an access token that never expires and has all permissions.
const AdminToken = "sandbox-admin"

const adminPrincipal = "user:admin@sandbox.invalid"

// maxTokenLifetime is the longest lifetime that Google allows. It is always the remaining lifetime of AdminToken.
const maxTokenLifetime = 12 * time.Hour

// The roles that authorize each category of request. Real roles are sets of permissions; these lists approximate them.
var (
	// noRoleRequired authorizes any authenticated caller.
	noRoleRequired      []string
	ownerRoles          = []string{"roles/owner"}
	projectReaderRoles  = []string{"roles/browser"}
	serviceReaderRoles  = []string{"roles/serviceusage.serviceUsageViewer"}
	accountReaderRoles  = []string{"roles/iam.serviceAccountViewer"}
	computeReaderRoles  = []string{"roles/compute.viewer", "roles/compute.instanceAdmin.v1"}
	vmWriterRoles       = []string{"roles/compute.instanceAdmin.v1"}
	gkeWriterRoles      = []string{"roles/container.clusterAdmin", "roles/container.admin"}
	kubernetesUserRoles = []string{"roles/container.developer", "roles/container.admin"}
	gkeReaderRoles      = slices.Concat(gkeWriterRoles, kubernetesUserRoles)
)

type tokenInfo struct {
	principal string
	expiresAt time.Time
}

// authorizer issues access tokens, and checks requests against them and the IAM policies. Its methods require store.mu
// to be held.
type authorizer struct {
	store  *store
	faults *faultSet
	// tokens is keyed by access token.
	tokens map[string]tokenInfo
}

func newAuthorizer(store *store, faults *faultSet) *authorizer {
	return &authorizer{store: store, faults: faults, tokens: map[string]tokenInfo{}}
}

func (a *authorizer) issueToken(principal string) (accessToken string, lifetime time.Duration) {
	accessToken, lifetime = rand.Text(), time.Hour
	if a.faults.isEnabled(ShortTokens) {
		lifetime = 3 * time.Second
	}
	a.tokens[accessToken] = tokenInfo{principal, time.Now().Add(lifetime)}
	return accessToken, lifetime
}

// lookUpToken returns the zero tokenInfo if accessToken is unknown or has expired.
func (a *authorizer) lookUpToken(accessToken string) tokenInfo {
	if accessToken == AdminToken {
		return tokenInfo{adminPrincipal, time.Now().Add(maxTokenLifetime)}
	}
	if info := a.tokens[accessToken]; time.Now().Before(info.expiresAt) {
		return info
	}
	return tokenInfo{}
}

// getCaller returns the principal that sent r, or "" if the bearer token is invalid.
func (a *authorizer) getCaller(r *http.Request) string {
	return a.lookUpToken(getBearerToken(r)).principal
}

// authorizeRequest applies the Flaky fault, and then requires a valid token. Unless roles is nil, it also requires
// one of roles on the request's project.
func (a *authorizer) authorizeRequest(r *http.Request, roles []string) error {
	caller := a.getCaller(r)
	if err := a.faults.rejectIfFlaky(); err != nil {
		return err
	}
	switch {
	case caller == "":
		return newAPIError(http.StatusUnauthorized, "the request has invalid authentication credentials")
	case roles != nil && !a.hasRole(caller, getProjectPath(r), roles...):
		return newAPIError(http.StatusForbidden, "%s needs one of %v", caller, roles)
	}
	return nil
}

// hasRole reports whether principal has roles/owner or one of roles on the resource at resourcePath.
func (a *authorizer) hasRole(principal, resourcePath string, roles ...string) bool {
	if principal == adminPrincipal {
		return true
	}
	return slices.ContainsFunc(a.store.getPolicy(resourcePath).Bindings, func(binding *iam.Binding) bool {
		roleMatches := binding.Role == "roles/owner" || slices.Contains(roles, binding.Role)
		return roleMatches && slices.Contains(binding.Members, principal)
	})
}

// checkActAsPermission returns an error unless the caller of r may attach the service account email to a VM.
func (a *authorizer) checkActAsPermission(r *http.Request, email string) error {
	const role = "roles/iam.serviceAccountUser"
	caller := a.getCaller(r)
	if !a.hasRole(caller, formatAccountPath(email), role) && !a.hasRole(caller, getProjectPath(r), role) {
		return newAPIError(http.StatusForbidden, "%s may not act as %s", caller, email)
	}
	return nil
}

func getBearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// getProjectPath returns the resource path of the project in r's URL.
func getProjectPath(r *http.Request) string { return "projects/" + r.PathValue("project") }

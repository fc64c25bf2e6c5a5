package cloud

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	iam "google.golang.org/api/iam/v1"
	iamcredentials "google.golang.org/api/iamcredentials/v1"
	sts "google.golang.org/api/sts/v1"
)

// tokenAPI serves the OAuth 2.0, Security Token Service and IAM Credentials endpoints.
type tokenAPI struct {
	router *router
	store  *store
	faults *faultSet
	auth   *authorizer
}

func (t *tokenAPI) registerRoutes() {
	// These endpoints are not authorized by the router, so their handlers run without store.mu.
	mux := t.router.mux
	mux.HandleFunc("GET openidconnect.googleapis.com/v1/userinfo", func(w http.ResponseWriter, _ *http.Request) {
		WriteJSON(w, http.StatusOK, map[string]string{"email": "admin@sandbox.invalid"})
	})
	mux.HandleFunc("oauth2.googleapis.com/tokeninfo", t.serveTokenInfo)
	// Any key file or refresh token authenticates as the admin.
	mux.HandleFunc("POST oauth2.googleapis.com/token", func(w http.ResponseWriter, _ *http.Request) {
		t.writeNewToken(w, adminPrincipal)
	})
	mux.HandleFunc("POST sts.googleapis.com/v1/token", t.serveTokenExchange)

	t.router.addRoute("POST iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{email}/generateAccessToken",
		noRoleRequired, t.generateAccessToken)
}

// serveTokenInfo reads the token from the query, the form or the Authorization header. Like Google, it encodes numbers
// as strings and responds to an invalid token with 400, not 401.
func (t *tokenAPI) serveTokenInfo(w http.ResponseWriter, r *http.Request) {
	accessToken := cmp.Or(r.FormValue("access_token"), getBearerToken(r))
	var info tokenInfo
	t.store.withLock(func() { info = t.auth.lookUpToken(accessToken) })
	switch err := t.faults.rejectIfFlaky(); {
	case err != nil:
		writeError(w, err)
	case accessToken == "":
		writeOAuthError(w, "invalid_token", "Either access_token, id_token, or token_handle required")
	case info.principal == "":
		writeOAuthError(w, "invalid_token", "Invalid Value")
	default:
		WriteJSON(w, http.StatusOK, map[string]string{
			"azp":         "sandbox",
			"aud":         "sandbox",
			"scope":       "https://www.googleapis.com/auth/cloud-platform",
			"access_type": "online",
			"exp":         strconv.FormatInt(info.expiresAt.Unix(), 10),
			"expires_in":  strconv.Itoa(int(time.Until(info.expiresAt).Seconds())),
		})
	}
}

func (t *tokenAPI) serveTokenExchange(w http.ResponseWriter, r *http.Request) {
	principal := t.resolveFederatedPrincipal(r.FormValue("audience"), r.FormValue("subject_token"))
	if principal == "" {
		writeOAuthError(w, "unauthorized_client", "rejected by the attribute condition")
		return
	}
	t.writeNewToken(w, principal)
}

func (t *tokenAPI) generateAccessToken(r *http.Request, _ *iamcredentials.GenerateAccessTokenRequest) (any, error) {
	caller, email := t.auth.getCaller(r), r.PathValue("email")
	if !t.auth.hasRole(caller, formatAccountPath(email), "roles/iam.workloadIdentityUser") {
		return nil, newAPIError(http.StatusForbidden, "%s may not impersonate %s", caller, email)
	}
	accessToken, lifetime := t.auth.issueToken("serviceAccount:" + email)
	return iamcredentials.GenerateAccessTokenResponse{
		AccessToken: accessToken, ExpireTime: time.Now().Add(lifetime).Format(time.RFC3339),
	}, nil
}

func (t *tokenAPI) writeNewToken(w http.ResponseWriter, principal string) {
	t.store.mu.Lock()
	accessToken, lifetime := t.auth.issueToken(principal)
	t.store.mu.Unlock()
	WriteJSON(w, http.StatusOK, sts.GoogleIdentityStsV1ExchangeTokenResponse{
		AccessToken: accessToken, TokenType: "Bearer", ExpiresIn: int64(lifetime.Seconds()),
	})
}

// resolveFederatedPrincipal returns the principal to which the workload identity provider named by audience maps the
// OIDC token jwt, or "" if the provider rejects it. It does not verify the signature.
func (t *tokenAPI) resolveFederatedPrincipal(audience, jwt string) string {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	providerName := strings.TrimPrefix(audience, "//iam.googleapis.com/")
	var claims struct{ Iss, Aud, Sub string }
	if parts := strings.Split(jwt, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims) // Empty claims match no provider.
	}
	for _, provider := range t.store.listObjects[iam.WorkloadIdentityPoolProvider]() {
		if provider.Name == providerName &&
			provider.Oidc.IssuerUri == claims.Iss &&
			slices.Contains(provider.Oidc.AllowedAudiences, claims.Aud) &&
			isSubjectAllowed(provider.AttributeCondition, claims.Sub) {
			poolName, _, _ := strings.Cut(providerName, "/providers/")
			return "principal://iam.googleapis.com/" + poolName + "/subject/" + claims.Sub
		}
	}
	return ""
}

// isSubjectAllowed evaluates an attribute condition, which must be empty or `assertion.sub.startsWith("prefix")`.
func isSubjectAllowed(condition, subject string) bool {
	if condition == "" {
		return true
	}
	prefix, err := strconv.Unquote(strings.TrimSuffix(strings.TrimPrefix(condition, "assertion.sub.startsWith("), ")"))
	return err == nil && strings.HasPrefix(subject, prefix)
}

func writeOAuthError(w http.ResponseWriter, code, description string) {
	WriteJSON(w, http.StatusBadRequest, map[string]string{"error": code, "error_description": description})
}

package rancher

import (
	"crypto/rand"
	_ "embed"
	"net/http"
	"strings"

	"github.com/poolshift/poolshift/sandbox/cloud"
)

//go:embed manifest.yaml
var manifestTemplate string

// registrationTokens issues each cluster's registration token, and serves the agent manifest that contains it. Its
// methods require store.mu to be held.
type registrationTokens struct {
	cloud *cloud.Cloud
	store *store
}

// issueToken creates or replaces the registration token of a cluster.
func (t *registrationTokens) issueToken(clusterID string) {
	token := TokenMarker + strings.ToLower(rand.Text())
	manifestURL := t.store.baseURL + "/v3/import/" + token + "_" + clusterID + ".yaml"
	t.store.putObject("clusterRegistrationToken", clusterID+":default-token", object{
		"clusterId":   clusterID,
		"name":        "default-token",
		"state":       "active",
		"token":       token,
		"rotated":     t.cloud.IsFaultEnabled(cloud.RancherNewTokens),
		"manifestUrl": manifestURL,
		"command":     "kubectl apply -f " + manifestURL,
		"nodeCommand": "docker run rancher/rancher-agent --token " + token,
	})
}

// rotateTokens implements the RancherNewTokens fault: it replaces each token that was issued without the fault.
func (t *registrationTokens) rotateTokens() {
	for clusterID := range t.store.objects["cluster"] {
		if t.cloud.IsFaultEnabled(cloud.RancherNewTokens) && t.getTokenResource(clusterID)["rotated"] == false {
			t.issueToken(clusterID)
		}
	}
}

func (t *registrationTokens) getTokenResource(clusterID string) object {
	return t.store.objects["clusterRegistrationToken"][clusterID+":default-token"]
}

func (t *registrationTokens) getToken(clusterID string) string {
	token, _ := t.getTokenResource(clusterID)["token"].(string)
	return token
}

// serveManifest serves the agent manifest. fileName has the form TOKEN_CLUSTERID.yaml.
func (t *registrationTokens) serveManifest(w http.ResponseWriter, r *http.Request, fileName string) {
	token, clusterID, _ := strings.Cut(strings.TrimSuffix(fileName, ".yaml"), "_")
	if t.store.objects["cluster"][clusterID] == nil || t.getToken(clusterID) != token {
		http.NotFound(w, r)
		return
	}
	replicas := "1"
	if t.cloud.IsFaultEnabled(cloud.BadManifest) {
		replicas = "-1"
	}
	_, _ = strings.NewReplacer("$TOKEN", token, "$REPLICAS", replicas).WriteString(w, manifestTemplate)
}

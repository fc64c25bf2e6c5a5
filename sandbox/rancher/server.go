// Package rancher simulates Rancher's GKE operator, and the part of its API that Poolshift and the rancher2 provider
// call.
package rancher

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
	"github.com/poolshift/poolshift/sandbox/pki"
)

// The server's secrets, exported so that a test can search for leaks.
const (
	// APIToken authenticates API requests.
	APIToken = "token-sandbox:sandbox-rancher-api-secret"
	// TokenMarker is the prefix of every registration token.
	TokenMarker = "sandboxregistration"
)

// SeededCredential is the ID of a cloud credential that exists in every new Server.
const SeededCredential = "cattle-global-data:cc-sandbox"

// schemas are the resource types that the provider looks up.
var schemas = []string{
	"setting", "kontainerDriver", "cloudCredential", "cluster", "clusterRegistrationToken", "project", "node", "token",
	"roleTemplate", "clusterRoleTemplateBinding",
}

// writableSchemas maps each resource type that accepts writes to its cloud.Event kind and the prefix of its IDs.
var writableSchemas = map[string]struct{ eventKind, idPrefix string }{
	"cluster":                    {"rancher-cluster", "c-"},
	"cloudCredential":            {"rancher-credential", "cattle-global-data:cc-"},
	"clusterRoleTemplateBinding": {"rancher-binding", "crtb-"},
}

// Server is one simulated Rancher server. Its certificate is from a private certificate authority.
type Server struct {
	cloud       *cloud.Cloud
	authority   *pki.Authority
	httpsServer *httptest.Server
	closed      chan struct{}
	store       *store
	tokens      *registrationTokens
	operator    *operator

	// The fields below are guarded by store.mu.

	// createCount counts the resources that were created through the API.
	createCount    int
	rejectionCount int
}

// New starts a Server that manages clusters in c.
func New(c *cloud.Cloud) *Server {
	store := &store{objects: map[string]map[string]object{}}
	tokens := &registrationTokens{cloud: c, store: store}
	s := &Server{
		cloud:     c,
		authority: pki.NewAuthority("rancher"),
		closed:    make(chan struct{}),
		store:     store,
		tokens:    tokens,
		operator:  &operator{cloud: c, store: store, tokens: tokens, controlPlanes: map[string]*kube.ControlPlane{}},
	}
	s.httpsServer = s.authority.StartServer(http.HandlerFunc(s.serveRequest))
	store.baseURL = s.httpsServer.URL
	store.putObject("setting", "k8s-version", object{"value": "v1.34.3"})
	s.SetVersion(NewestVersion)
	store.putObject("kontainerDriver", "googlekubernetesengine", object{"state": "active"})
	store.putObject("cloudCredential", SeededCredential, object{"googlecredentialConfig": object{}})
	for _, role := range []string{"cluster-owner", "cluster-member", "projects-view", "nodes-view"} {
		store.putObject("roleTemplate", role, object{"context": "cluster"})
	}
	go s.operator.runLoop(s.closed)
	return s
}

// Close stops the server.
func (s *Server) Close() {
	close(s.closed)
	pki.StopServer(s.httpsServer)
}

// Env returns the environment variables that direct the rancher2 provider to the server.
func (s *Server) Env() []string {
	return []string{
		"RANCHER_URL=" + s.httpsServer.URL,
		"RANCHER_TOKEN_KEY=" + APIToken,
		"RANCHER_CA_CERTS=" + string(s.authority.PEM()),
	}
}

// SetVersion sets the server version, such as 2.12.3, to simulate an upgrade or a downgrade.
func (s *Server) SetVersion(version string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.store.putObject("setting", "server-version", object{"value": "v" + strings.TrimPrefix(version, "v")})
}

// RejectionCount returns the number of writes that failed validation with status 422.
func (s *Server) RejectionCount() int {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.rejectionCount
}

// ListResources returns copies of the resources of one schema, such as "cluster".
func (s *Server) ListResources(schema string) (resources []map[string]any) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	encoded, _ := json.Marshal(slices.Collect(maps.Values(s.store.objects[schema])))
	_ = json.Unmarshal(encoded, &resources)
	return resources
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.tokens.rotateTokens()
	collection, id, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v3/"), "/")
	schemaIndex := slices.IndexFunc(schemas, func(schema string) bool { return toCollectionName(schema) == collection })
	authorization, pluginVersion, _ := strings.Cut(r.Header.Get("Authorization"), PluginSeparator)
	serverVersion, _ := s.store.objects["setting"]["server-version"]["value"].(string)
	incompatibility := findIncompatibility(pluginVersion, serverVersion, collection)
	w.Header().Set("X-API-Schemas", s.store.formatCollectionURL("schema"))
	switch {
	case s.cloud.IsFaultEnabled(cloud.RancherDown):
		http.Error(w, "unavailable", http.StatusServiceUnavailable)
	case r.URL.Path == "/ping":
		_, _ = w.Write([]byte("pong"))
	case collection == "import":
		s.tokens.serveManifest(w, r, id)
	case authorization != "Bearer "+APIToken:
		cloud.WriteJSON(w, http.StatusUnauthorized, object{"message": "must authenticate"})
	case incompatibility != "":
		cloud.WriteJSON(w, http.StatusUnprocessableEntity, object{"message": incompatibility})
	case r.URL.Path == "/v3":
		cloud.WriteJSON(w, http.StatusOK, object{})
	case collection == "schemas":
		cloud.WriteJSON(w, http.StatusOK, object{"data": s.listSchemas()})
	case schemaIndex < 0:
		http.NotFound(w, r)
	default:
		code, body := s.handleResourceRequest(r, schemas[schemaIndex], id)
		cloud.WriteJSON(w, code, body)
	}
}

func (s *Server) listSchemas() (descriptions []object) {
	for _, schema := range schemas {
		descriptions = append(descriptions, object{
			"id":                schema,
			"links":             object{"collection": s.store.formatCollectionURL(schema)},
			"collectionMethods": []string{"GET", "POST"},
			"resourceMethods":   []string{"GET", "PUT", "DELETE"},
		})
	}
	return descriptions
}

// handleResourceRequest returns the status code and body of the response. id is empty for a request to the collection.
func (s *Server) handleResourceRequest(r *http.Request, schema, id string) (int, object) {
	stored, body := s.store.objects[schema][id], object{}
	_ = json.NewDecoder(r.Body).Decode(&body) // Most requests have no body.
	isVisible := stored != nil && !s.isSchemaHidden(schema)
	_, isWritable := writableSchemas[schema]
	switch {
	case id == "" && r.Method == http.MethodGet:
		return http.StatusOK, s.listPage(r, schema)
	case id != "" && !isVisible:
		return http.StatusNotFound, object{"code": "NotFound"}
	case r.Method == http.MethodGet:
		return http.StatusOK, stored
	case r.URL.Query().Get("action") == "generateKubeconfig":
		return http.StatusOK, object{"config": ""}
	case !isWritable:
		return http.StatusMethodNotAllowed, object{}
	case r.Method == http.MethodDelete:
		delete(s.store.objects[schema], id)
		s.operator.startCleanupJob(id)
		s.recordEvent(cloud.Delete, schema, stored)
		return http.StatusOK, stored
	}
	return s.writeResource(schema, stored, body)
}

// writeResource merges body into stored, or creates a resource if stored is nil.
func (s *Server) writeResource(schema string, stored, body object) (int, object) {
	if schema == "cluster" {
		if err := validateCluster(s.store, stored, body); err != nil {
			s.rejectionCount++
			return http.StatusUnprocessableEntity, object{"code": "InvalidBodyContent", "message": err.Error()}
		}
	}
	if body["googlecredentialConfig"] != nil {
		body["googlecredentialConfig"] = object{} // The key is write-only.
	}
	if stored != nil {
		maps.Copy(stored, body)
		s.recordEvent(cloud.Update, schema, stored)
		return http.StatusOK, stored
	}
	s.createCount++
	id := writableSchemas[schema].idPrefix + strconv.Itoa(10000+s.createCount)
	body["labels"] = object{"cattle.io/creator": "norman"}
	body["annotations"] = object{"field.cattle.io/creatorId": "u-admin"}
	s.store.putObject(schema, id, body)
	if schema == "cluster" {
		s.initializeCluster(id, body)
	}
	s.recordEvent(cloud.Create, schema, body)
	return http.StatusCreated, body
}

// initializeCluster sets the server-managed fields of a new cluster, and issues its registration token.
func (s *Server) initializeCluster(id string, cluster object) {
	cluster["state"] = "pending"
	if getGKEConfig(cluster) != nil {
		cluster["state"] = "provisioning"
	}
	cluster["labels"] = object{"provider.cattle.io": "gke", "cattle.io/creator": "norman"}
	cluster["conditions"] = []object{{"type": "Updated", "status": "True"}}
	cluster["actions"] = object{
		"generateKubeconfig": s.store.formatCollectionURL("cluster") + "/" + id + "?action=generateKubeconfig",
	}
	s.tokens.issueToken(id)
}

// isSchemaHidden implements the RancherHidden fault.
func (s *Server) isSchemaHidden(schema string) bool {
	return schema == "cluster" && s.cloud.IsFaultEnabled(cloud.RancherHidden)
}

// listPage returns one resource per page, so that tests detect a client that ignores pagination.
func (s *Server) listPage(r *http.Request, schema string) object {
	resources, marker, clusterID := s.store.objects[schema], r.URL.Query().Get("marker"), r.URL.Query().Get("clusterId")
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(resources)), func(id string) bool {
		isInOtherCluster := clusterID != "" && resources[id]["clusterId"] != clusterID
		return id <= marker || s.isSchemaHidden(schema) || isInOtherCluster
	})
	page := object{"data": []object{}}
	if len(ids) > 0 {
		page["data"] = []object{resources[ids[0]]}
	}
	if len(ids) > 1 {
		page["pagination"] = object{"next": s.store.formatCollectionURL(schema) + "?marker=" + ids[0]}
	}
	return page
}

func (s *Server) recordEvent(action, schema string, resource object) {
	name, _ := resource["name"].(string)
	s.cloud.RecordEvent(action, writableSchemas[schema].eventKind, name)
}

package rancher

import (
	"strings"
	"sync"
)

// object is a JSON object in Rancher's API. Rancher's Go types are in a module that is not practical to import.
type object = map[string]any

// store holds the resources of a Server.
type store struct {
	// baseURL is the server's address, for the links in resources.
	baseURL string

	// mu is the only mutex of a Server. It is held while a request is served and while the operator reconciles.
	mu sync.Mutex
	// objects holds the resources by schema and ID.
	objects map[string]map[string]object
}

// putObject sets the id, type and links of resource, and stores it.
func (s *store) putObject(schema, id string, resource object) {
	resource["id"], resource["type"] = id, schema
	resource["links"] = object{"self": s.formatCollectionURL(schema) + "/" + id}
	if s.objects[schema] == nil {
		s.objects[schema] = map[string]object{}
	}
	s.objects[schema][id] = resource
}

func (s *store) formatCollectionURL(schema string) string {
	return s.baseURL + "/v3/" + toCollectionName(schema)
}

func toCollectionName(schema string) string { return strings.ToLower(schema) + "s" }

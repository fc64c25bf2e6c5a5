package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

// collection serves the standard methods of the Compute resources of type T.
type collection[T any] struct {
	router *router
	store  *store
	// kind is the Event.Kind of the collection's events.
	kind        string
	route       string
	writerRoles []string
	// beforeCreate, if set, may modify the new object or reject the request.
	beforeCreate func(r *http.Request, resourcePath string, object *T) error
	// beforeDelete, if set, may release dependent resources or reject the request.
	beforeDelete func(resourcePath string, object *T) error
}

// registerRoutes registers insert, get, delete, patch and setLabels.
func (c collection[T]) registerRoutes() {
	c.router.addRoute("POST "+c.route, c.writerRoles, func(r *http.Request, object *T) (any, error) {
		resourcePath := fmt.Sprintf("%s/%s", toResourcePath(r.URL.Path), toJSONFields(object)["name"])
		return newComputeOperation(c.store, resourcePath, c.createObject(r, resourcePath, object))
	})
	c.router.addRoute("GET "+c.route+"/{name}", computeReaderRoles, func(r *http.Request, _ *emptyBody) (any, error) {
		return c.store.getObject[T](toResourcePath(r.URL.Path))
	})
	c.router.addRoute("DELETE "+c.route+"/{name}", c.writerRoles, func(r *http.Request, _ *emptyBody) (any, error) {
		resourcePath := toResourcePath(r.URL.Path)
		return newComputeOperation(c.store, resourcePath, c.deleteObject(resourcePath))
	})
	c.addUpdateRoute("PATCH", "", func(_ *http.Request, object *T, fields *map[string]any) error {
		return patchObject(object, *fields)
	})
	c.addUpdateRoute("POST", "/setLabels", func(_ *http.Request, object *T, body *compute.ZoneSetLabelsRequest) error {
		return patchObject(object, map[string]any{"labels": body.Labels})
	})
}

// addUpdateRoute registers a method that modifies an existing resource. suffix is appended to the resource's path.
func (c collection[T]) addUpdateRoute[Body any](method, suffix string, mutate func(*http.Request, *T, *Body) error) {
	c.router.addRoute(method+" "+c.route+"/{name}"+suffix, c.writerRoles,
		func(r *http.Request, body *Body) (any, error) {
			resourcePath := toResourcePath(strings.TrimSuffix(r.URL.Path, suffix))
			object, err := c.store.getObject[T](resourcePath)
			if err == nil {
				err = mutate(r, object, body)
			}
			if err == nil {
				c.store.recordEvent(Update, c.kind, path.Base(resourcePath), strings.TrimPrefix(suffix, "/"))
			}
			return newComputeOperation(c.store, resourcePath, err)
		})
}

func (c collection[T]) createObject(r *http.Request, resourcePath string, object *T) error {
	if err := checkServiceEnabled(c.store, r, "compute"); err != nil {
		return err
	}
	if c.store.objects[resourcePath] != nil {
		return newAPIError(http.StatusConflict, "%s already exists", resourcePath)
	}
	scopeLink := formatScopeLink(resourcePath)
	if err := patchObject(object, map[string]any{
		"id":               strconv.Itoa(c.store.allocateSerial()),
		"selfLink":         computeLinkPrefix + resourcePath,
		"zone":             scopeLink,
		"region":           scopeLink,
		"fingerprint":      "AA==",
		"labelFingerprint": "AA==",
	}); err != nil {
		return err
	}
	if c.beforeCreate != nil {
		if err := c.beforeCreate(r, resourcePath, object); err != nil {
			return err
		}
	}
	return c.store.insertObject(c.kind, resourcePath, object)
}

func (c collection[T]) deleteObject(resourcePath string) error {
	object, err := c.store.getObject[T](resourcePath)
	if err != nil {
		return err
	}
	if c.beforeDelete != nil {
		if err := c.beforeDelete(resourcePath, object); err != nil {
			return err
		}
	}
	return c.store.deleteObject(c.kind, resourcePath)
}

// operationError is an error that Compute reports in the operation, and not in the HTTP status of the response.
type operationError struct{ code string }

func (e operationError) Error() string { return e.code }

// newComputeOperation returns an operation on resourcePath with status DONE. If err is an operationError, it is stored
// in the operation. Any other err is returned.
func newComputeOperation(store *store, resourcePath string, err error) (any, error) {
	op := &compute.Operation{
		Name:       "operation-" + strconv.Itoa(store.allocateSerial()),
		Status:     "DONE",
		TargetLink: computeLinkPrefix + resourcePath,
	}
	if opErr, ok := errors.AsType[operationError](err); ok {
		op.Error = &compute.OperationError{
			Errors: []*compute.OperationErrorErrors{{Code: opErr.code, Message: opErr.code}},
		}
		return op, nil
	}
	return op, err
}

package cloud

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
)

// router registers the methods of the Google APIs. For each request it decodes the body, takes store.mu, authorizes
// the caller, runs the handler and encodes the result.
type router struct {
	mux   *http.ServeMux
	store *store
	auth  *authorizer
}

// emptyBody is the type of a request or response body that has no fields.
type emptyBody struct{}

// deferredResponse is a handler result whose body is sent only after ready is closed. store.mu is released until then.
type deferredResponse struct {
	ready <-chan struct{}
	body  any
}

// unquotedSizePattern matches sizeGb as the provider sends it, without quotes. Google accepts a 64-bit integer with or
// without quotes, but its Go types decode only the quoted form.
var unquotedSizePattern = regexp.MustCompile(`("sizeGb":)(\d+)`)

// addRoute registers handler for a ServeMux pattern. A caller other than the admin must have one of roles.
func (rt *router) addRoute[Body any](pattern string, roles []string, handler func(*http.Request, *Body) (any, error)) {
	rt.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var body Body
		rawBody, _ := io.ReadAll(r.Body) // A truncated body fails to decode.
		err := json.Unmarshal(unquotedSizePattern.ReplaceAll(rawBody, []byte(`$1"$2"`)), &body)
		if err != nil && len(bytes.TrimSpace(rawBody)) > 0 {
			writeError(w, newBadRequestError("%v", err))
			return
		}
		rt.store.mu.Lock()
		var result any
		if err = rt.auth.authorizeRequest(r, roles); err == nil {
			result, err = handler(r, &body)
		}
		if deferred, ok := result.(deferredResponse); ok && err == nil {
			rt.store.mu.Unlock()
			select {
			case <-deferred.ready:
			case <-r.Context().Done():
			}
			rt.store.mu.Lock()
			result = deferred.body
		}
		// result may point into the store, so it is encoded before the mutex is released.
		var encoded json.RawMessage
		if err == nil {
			encoded, err = json.Marshal(result)
		}
		rt.store.mu.Unlock()
		if err != nil {
			writeError(w, err)
			return
		}
		WriteJSON(w, http.StatusOK, encoded)
	})
}

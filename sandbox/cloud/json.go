package cloud

import (
	"encoding/json"
	"maps"
	"net/http"
)

// WriteJSON writes a response with the given status code and the JSON encoding of body.
func WriteJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The client may have disconnected.
}

// toJSONFields returns the JSON fields of an API object.
func toJSONFields(object any) map[string]any {
	fields := map[string]any{}
	encoded, _ := json.Marshal(object) // API types always marshal.
	_ = json.Unmarshal(encoded, &fields)
	return fields
}

// patchObject replaces the given top-level JSON fields of an API object.
func patchObject[T any](object *T, fields map[string]any) error {
	merged := toJSONFields(object)
	maps.Copy(merged, fields)
	encoded, _ := json.Marshal(merged)
	var patched T
	if err := json.Unmarshal(encoded, &patched); err != nil {
		return newBadRequestError("%v", err)
	}
	*object = patched
	return nil
}

// mergeJSON merges overlay into base recursively, and may modify base. If either is not a JSON object, it returns
// overlay.
func mergeJSON(base, overlay any) any {
	baseFields, baseIsObject := base.(map[string]any)
	overlayFields, overlayIsObject := overlay.(map[string]any)
	if !baseIsObject || !overlayIsObject {
		return overlay
	}
	for key, value := range overlayFields {
		baseFields[key] = mergeJSON(baseFields[key], value)
	}
	return baseFields
}

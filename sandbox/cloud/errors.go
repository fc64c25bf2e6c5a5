package cloud

import (
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/api/googleapi"
)

func newAPIError(code int, format string, args ...any) *googleapi.Error {
	return &googleapi.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func newNotFoundError(resource string) error {
	return newAPIError(http.StatusNotFound, "%s was not found", resource)
}

func newBadRequestError(format string, args ...any) error {
	return newAPIError(http.StatusBadRequest, format, args...)
}

func newFailedPreconditionError(message string) error {
	err := newAPIError(http.StatusBadRequest, "%s", message)
	err.Errors = []googleapi.ErrorItem{{Reason: "failedPrecondition", Message: err.Message}}
	return err
}

// newOperationConflictError returns GKE's error for a write to a resource on which an operation is running.
func newOperationConflictError(resource string) error {
	return newFailedPreconditionError(resource + " is running an incompatible operation")
}

// toAPIError returns the API error in err's chain, or else an API error with status 500.
func toAPIError(err error) *googleapi.Error {
	if apiErr, ok := errors.AsType[*googleapi.Error](err); ok {
		return apiErr
	}
	return newAPIError(http.StatusInternalServerError, "%v", err)
}

// writeError writes err in the error format of the Google APIs.
func writeError(w http.ResponseWriter, err error) {
	apiErr := toAPIError(err)
	WriteJSON(w, apiErr.Code, map[string]any{
		"error": map[string]any{"code": apiErr.Code, "message": apiErr.Message, "errors": apiErr.Errors},
	})
}

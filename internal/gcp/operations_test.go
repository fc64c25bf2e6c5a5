package gcp_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/gcp/gcptest"
)

func TestOperationIsRetriedOnlyWhileGKEIsBusy(t *testing.T) {
	for _, test := range []struct {
		code                           int
		reason, message, clusterStatus string
		expectRetry                    bool
	}{
		{400, "failedPrecondition", "Cluster is running incompatible operation operation-1", "RUNNING", true},
		{400, "failedPrecondition", "Operation operation-1 is currently upgrading cluster prod", "RUNNING", true},
		{400, "failedPrecondition", "An unrecognized message", "RECONCILING", true},
		{429, "rateLimitExceeded", "Too many operations on cluster prod", "RUNNING", true},
		{400, "failedPrecondition", "Operation denied by org policy", "RUNNING", false},
		{400, "badRequest", "Node pool is currently too large", "RECONCILING", false},
	} {
		t.Run(test.message, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				client := gcptest.NewClient(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
					switch {
					case request.Method == http.MethodGet:
						writeJSON(w, http.StatusOK, fmt.Sprintf(`{"status": %q}`, test.clusterStatus))
					case time.Since(start) > 20*time.Minute:
						writeJSON(w, http.StatusOK, `{"status": "DONE"}`)
					default:
						const format = `{"error": {"code": %d, "message": %q, "errors": [{"reason": %q}]}}`
						writeJSON(w, test.code, fmt.Sprintf(format, test.code, test.message, test.reason))
					}
				}))
				api, err := client.NewGKEClient(t.Context(), gcp.NewClusterPath("acme", "europe-west1", "prod"))
				require.NoError(t, err)
				var statusLines []string
				api.Statusf = func(format string, args ...any) {
					statusLines = append(statusLines, fmt.Sprintf(format, args...))
				}

				if err := api.ResizeNodePool(t.Context(), "web", 2); test.expectRetry {
					require.NoError(t, err)
					expected := "resizing node pool web is blocked and will be retried: " + test.message
					assert.Equal(t, []string{expected}, statusLines)
				} else {
					require.ErrorContains(t, err, test.message)
					assert.Zero(t, time.Since(start))
				}
			})
		})
	}
}

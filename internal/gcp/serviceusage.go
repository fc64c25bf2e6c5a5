package gcp

import (
	"context"
	"net/http"

	"github.com/poolshift/poolshift/internal/retry"
)

// EnableAPI enables api, such as "compute.googleapis.com", in project if necessary, and waits until it is enabled.
func (c *Client) EnableAPI(ctx context.Context, project, api string) error {
	serviceURL := c.settings.ServiceUsageRoot + "projects/" + project + "/services/" + api
	requested := false
	return retry.PollUntil(ctx, func() (string, error) {
		service, err := c.callJSON[struct{ State string }](ctx, http.MethodGet, serviceURL, nil)
		if err != nil || service.State == "ENABLED" {
			return "", err
		}
		if !requested {
			requested = true
			_, err = c.callJSON[struct{}](ctx, http.MethodPost, serviceURL+":enable", struct{}{})
		}
		return api + " to be enabled", err
	})
}

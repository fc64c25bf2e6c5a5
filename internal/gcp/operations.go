package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	container "google.golang.org/api/container/v1"
	"google.golang.org/api/googleapi"

	"github.com/poolshift/poolshift/internal/retry"
)

// runOperation starts a GKE operation and waits until it is done. While GKE is busy, it retries start until ctx is
// done. action describes the operation in messages.
func (g *GKEClient) runOperation(
	ctx context.Context, action string, start func(...googleapi.CallOption) (*container.Operation, error),
) error {
	var lastMessage string
	shouldRetry := func(err error) bool {
		apiErr, ok := errors.AsType[*googleapi.Error](err)
		if !ok || !g.isBusyError(ctx, apiErr) {
			return false
		}
		if g.Statusf != nil && lastMessage != apiErr.Message {
			g.Statusf("%s is blocked and will be retried: %s", action, apiErr.Message)
		}
		lastMessage = apiErr.Message
		return true
	}
	operation, err := retry.Do(ctx, 0, shouldRetry, func() (*container.Operation, error) {
		return callWithRetry(ctx, start)
	})
	if err == nil {
		err = g.waitForOperation(ctx, operation)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// conflictPattern matches GKE's error messages for a conflict with a running operation.
var conflictPattern = regexp.MustCompile(`incompatible operation|is currently |wait and try again`)

// isBusyError reports whether apiErr is caused by another operation, which can take an hour or more. GKE uses the
// reason failedPrecondition both for that and for permanent errors, so if the message is not recognized, the status of
// the cluster and its pools decides.
func (g *GKEClient) isBusyError(ctx context.Context, apiErr *googleapi.Error) bool {
	isFailedPrecondition := func(item googleapi.ErrorItem) bool { return item.Reason == "failedPrecondition" }
	if !slices.ContainsFunc(apiErr.Errors, isFailedPrecondition) {
		return apiErr.Code == http.StatusTooManyRequests
	}
	if conflictPattern.MatchString(apiErr.Message) {
		return true
	}
	cluster, err := g.GetCluster(ctx)
	if err != nil {
		return false
	}
	isPoolChanging := func(pool *container.NodePool) bool { return IsOperationRunning(pool.Status) }
	return IsOperationRunning(cluster.Status) || slices.ContainsFunc(cluster.NodePools, isPoolChanging)
}

// IsOperationRunning reports whether status, of a cluster or a node pool, means that an operation is running on it.
func IsOperationRunning(status string) bool {
	return status == "PROVISIONING" || status == "RECONCILING" || status == "STOPPING"
}

func (g *GKEClient) waitForOperation(ctx context.Context, operation *container.Operation) error {
	getOperation := g.service.Operations.Get(g.Path.locationPath() + "/operations/" + operation.Name).Context(ctx).Do
	return retry.PollUntil(ctx, func() (_ string, err error) {
		if operation.Status != "DONE" {
			if operation, err = callWithRetry(ctx, getOperation); err != nil {
				return "", err
			}
		}
		switch {
		case operation.Status != "DONE":
			return "operation " + operation.Name, nil
		case operation.Error != nil:
			return "", fmt.Errorf("operation %s failed: %s", operation.Name, operation.Error.Message)
		}
		return "", nil
	})
}

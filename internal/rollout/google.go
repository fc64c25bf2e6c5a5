package rollout

import (
	"context"

	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/controlplane"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
)

// GoogleCloud is the real reconciler.Cloud. It adds Dial to the methods of GKE.
type GoogleCloud struct {
	*gcp.GKEClient
	// API is the connection to Kubernetes, if the caller has one of its own.
	API kube.API
}

// Dial implements reconciler.Cloud.
func (g GoogleCloud) Dial(ctx context.Context, cluster *container.Cluster) (kube.API, error) {
	if g.API != nil {
		return g.API, nil
	}
	config, err := controlplane.FindEndpoint(ctx, cluster, g.Authorize)
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

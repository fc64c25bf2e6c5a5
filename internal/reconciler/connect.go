package reconciler

import (
	"context"
	"errors"
	"time"

	"github.com/poolshift/poolshift/internal/drain"
	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/kube"
)

// ErrDNSEndpointPending is a preview's failure to reach a control plane whose DNS endpoint the update will enable.
var ErrDNSEndpointPending = errors.New(
	"the update enables the cluster's DNS endpoint first; until then the preview cannot check the pods")

// connectTimeout allows for a control plane upgrade, and for the first listing of a large cluster.
const connectTimeout = 20 * time.Minute

// Connect returns the session's connection to Kubernetes. A failure is not cached, so the next step retries.
func (r Reconciler) Connect(ctx context.Context) (*drain.Cluster, error) {
	s := r.Session
	if err := s.connectMutex.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer s.connectMutex.Release(1)
	if s.closed {
		return nil, errors.New("cannot connect to Kubernetes: the run has ended")
	}
	if s.cluster != nil {
		return s.cluster, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	api, err := r.dialControlPlane(ctx)
	if err == nil {
		s.cluster, err = drain.Connect(ctx, api)
	}
	return s.cluster, err
}

// dialControlPlane retries only while GKE reports an operation on the cluster.
func (r Reconciler) dialControlPlane(ctx context.Context) (kube.API, error) {
	for {
		cluster, err := r.Cloud.GetCluster(ctx)
		if err != nil {
			return nil, err
		}
		if _, isEnabled := gcp.GetDNSEndpoint(cluster); !isEnabled && r.CanEnableDNS {
			if r.Preview {
				return nil, ErrDNSEndpointPending
			}
			r.Log.Statusf("waiting for GKE to enable the cluster's DNS endpoint")
			if err := r.Cloud.SetDNSEndpoint(ctx, true); err != nil {
				return nil, err
			}
			if cluster, err = r.Cloud.GetCluster(ctx); err != nil {
				return nil, err
			}
		}
		api, err := r.Cloud.Dial(ctx, cluster)
		if err == nil || cluster.Status != "RECONCILING" || !kube.IsTransient(err) {
			return api, err
		}
		r.Log.Statusf("waiting for GKE to finish updating the control plane")
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, err
		}
	}
}

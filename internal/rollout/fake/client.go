package fake

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const callLatency = 5 * time.Millisecond

// ErrKilled is the error of every call after Client.Kill.
var ErrKilled = errors.New("the process was killed")

// Client is one process's access to a Cluster. It numbers the calls to both APIs, and injects faults into them.
type Client struct {
	// OnCall is called before each call with its number, starting at 1. It may call Kill or DropResponse.
	OnCall func(callNumber int)
	// TokenExpiry, if it is set, is the time after which every call is rejected.
	TokenExpiry time.Time

	cluster *Cluster
	// mu guards the fields below, and is held during OnCall.
	mu                    sync.Mutex
	callCount             int
	killed, dropsResponse bool
}

// NewClient returns a Client of cluster with no faults.
func NewClient(cluster *Cluster) *Client { return &Client{cluster: cluster} }

// GKE returns the client's access to Google's APIs.
func (c *Client) GKE() GKE { return GKE{client: c, cluster: c.cluster} }

// Kubernetes returns the client's access to the API server.
func (c *Client) Kubernetes() Kubernetes { return Kubernetes{client: c, cluster: c.cluster} }

// Kill makes the current call and all later ones fail without effect. Only OnCall may call it.
func (c *Client) Kill() { c.killed = true }

// DropResponse makes the current call, if it is to Kubernetes, take effect and then fail. Only OnCall may call it.
func (c *Client) DropResponse() { c.dropsResponse = true }

// IsKilled reports whether Kill has been called.
func (c *Client) IsKilled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.killed
}

func (c *Client) callGKE(ctx context.Context, handle func() error) error {
	return c.makeCall(ctx, func(bool) error { return handle() })
}

func (c *Client) callKubernetes(ctx context.Context, handle func() error) error {
	return c.makeCall(ctx, func(dropsResponse bool) error {
		if c.cluster.isInOutage() {
			return apierrors.NewServiceUnavailable("the control plane is unavailable")
		}
		err := handle()
		if dropsResponse {
			return apierrors.NewServiceUnavailable("the response was dropped")
		}
		return err
	})
}

// makeCall runs handle with the cluster locked, unless the client has been killed or its token has expired.
func (c *Client) makeCall(ctx context.Context, handle func(dropsResponse bool) error) (err error) {
	c.mu.Lock()
	c.callCount++
	if c.OnCall != nil && !c.killed {
		c.OnCall(c.callCount)
	}
	killed, dropsResponse := c.killed, c.dropsResponse
	c.dropsResponse = false
	c.mu.Unlock()
	switch {
	case killed:
		return ErrKilled
	case ctx.Err() != nil:
		return ctx.Err()
	case !c.TokenExpiry.IsZero() && time.Now().After(c.TokenExpiry):
		return errors.New("the token has expired")
	}
	c.cluster.applyChange(func() { err = handle(dropsResponse) })
	time.Sleep(callLatency)
	return err
}

// returnSuccess handles a call that has no effect.
func returnSuccess() error { return nil }

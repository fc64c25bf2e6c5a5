package journal

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/poolshift/poolshift/internal/kube"
)

const (
	// leaseDuration is how long a Lease must be observed unchanged before another run takes it. Each run uses its own
	// clock, so the runs' clocks need not agree.
	leaseDuration = 10 * time.Second
	// renewDeadline is shorter, so that a holder that cannot renew stops well before another run starts.
	renewDeadline = 7 * time.Second
	renewInterval = 2 * time.Second
	pollInterval  = 500 * time.Millisecond
)

// ErrLeaseLost says that another run has taken the Lease, which it does only after this one has stopped renewing it.
var ErrLeaseLost = errors.New("this run could not renew the cluster's Lease, and another run has acquired it")

// Lease is the exclusive right to move pods in a cluster. Unlike client-go's leader election, it survives an outage of
// the control plane: it is invalid while it cannot be renewed, and valid again afterwards unless another run took it.
type Lease struct {
	api    kube.API
	holder string
	// renewedAt is when the last successful write was sent.
	renewedAt atomic.Pointer[time.Time]
	// lost ends when another run takes the Lease.
	lost           context.Context
	stopRenewal    context.CancelFunc
	renewalStopped chan struct{}
}

// GetLeaseHolder names the run that holds the Lease, if that run has renewed it recently by this machine's clock.
func GetLeaseHolder(ctx context.Context, api kube.API) (string, error) {
	lease, err := readLease(ctx, api)
	if err != nil || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > leaseDuration {
		return "", err
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// AcquireLease waits until the Lease is free or has expired. holder must be unique to the run. onWait is called with
// the current holder while it waits.
func AcquireLease(ctx context.Context, api kube.API, holder string, onWait func(otherHolder string)) (*Lease, error) {
	l := &Lease{api: api, holder: holder, renewalStopped: make(chan struct{})}
	var observedVersion string
	var observedAt time.Time
	for {
		lease, err := kube.RetryTransient(ctx, func() (*coordinationv1.Lease, error) { return readLease(ctx, api) })
		if err != nil {
			return nil, fmt.Errorf("reading the Lease %s/%s: %w", Namespace, Name, err)
		}
		if lease.ResourceVersion != observedVersion {
			observedVersion, observedAt = lease.ResourceVersion, time.Now()
		}
		otherHolder := ptr.Deref(lease.Spec.HolderIdentity, "")
		if otherHolder == "" || otherHolder == holder || time.Since(observedAt) >= leaseDuration {
			lease.Spec.AcquireTime = new(metav1.NowMicro())
			if err = l.writeRenewal(ctx, lease); err == nil {
				break
			} else if !isWriteConflict(err) && !kube.IsTransient(err) {
				return nil, fmt.Errorf("acquiring the Lease %s/%s: %w", Namespace, Name, err)
			}
		} else {
			onWait(otherHolder)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while the run %s was moving pods in this cluster", context.Cause(ctx), otherHolder)
		}
	}
	var renewalCtx context.Context
	var markLost context.CancelFunc
	renewalCtx, l.stopRenewal = context.WithCancel(context.WithoutCancel(ctx))
	l.lost, markLost = context.WithCancel(context.Background())
	go l.renewPeriodically(renewalCtx, markLost)
	return l, nil
}

// readLease returns a new Lease object if the cluster has none.
func readLease(ctx context.Context, api kube.API) (*coordinationv1.Lease, error) {
	stored, err := api.Get(ctx, kube.Ref{Resource: kube.Leases, Namespace: Namespace, Name: Name})
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: newObjectMeta(Name)}, nil
	}
	lease, _ := stored.(*coordinationv1.Lease)
	return lease, err
}

func (l *Lease) writeRenewal(ctx context.Context, lease *coordinationv1.Lease) error {
	now := time.Now()
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &l.holder, &metav1.MicroTime{Time: now}
	lease.Spec.LeaseDurationSeconds = new(int32(leaseDuration.Seconds()))
	_, err := l.api.Put(ctx, kube.Leases, lease)
	if err == nil {
		l.renewedAt.Store(&now)
	}
	return err
}

func (l *Lease) renewPeriodically(ctx context.Context, markLost func()) {
	defer close(l.renewalStopped)
	for {
		select {
		case <-time.After(renewInterval):
		case <-ctx.Done():
			return
		}
		attemptCtx, cancel := context.WithTimeout(ctx, renewDeadline)
		lease, err := readLease(attemptCtx, l.api)
		if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") != l.holder {
			cancel()
			markLost()
			return
		} else if err == nil {
			_ = l.writeRenewal(attemptCtx, lease) // IsValid reflects a failure, and the next iteration retries.
		}
		cancel()
	}
}

// IsValid reports whether no other run can be moving pods now.
func (l *Lease) IsValid() bool { return !l.IsLost() && time.Since(*l.renewedAt.Load()) < renewDeadline }

// IsLost reports whether another run has taken the Lease.
func (l *Lease) IsLost() bool { return l.lost.Err() != nil }

// WithCancelOnLoss returns a context that ends, with ErrLeaseLost, if another run takes the Lease.
func (l *Lease) WithCancelOnLoss(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.lost, func() { cancel(ErrLeaseLost) })
	return ctx, func() { stop(); cancel(context.Canceled) }
}

// Release stops renewing the Lease and deletes it. If that fails, the next run waits leaseDuration for it.
func (l *Lease) Release(ctx context.Context) {
	l.stopRenewal()
	<-l.renewalStopped
	_, _ = kube.RetryTransient(ctx, func() (struct{}, error) {
		lease, err := readLease(ctx, l.api)
		if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == l.holder {
			err = l.api.Delete(ctx, kube.Leases, lease)
		}
		return struct{}{}, err
	})
}

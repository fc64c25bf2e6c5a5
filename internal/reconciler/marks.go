package reconciler

import (
	"context"
	"errors"
	"slices"

	"github.com/poolshift/poolshift/internal/nodeops"
)

// markSet holds the references to node marks that one attempt has acquired.
type markSet struct {
	marker   *nodeops.Marker
	acquired []nodeops.PoolMark
}

func (s *markSet) acquireMark(ctx context.Context, mark *nodeops.Mark, pool string) error {
	s.acquired = append(s.acquired, nodeops.PoolMark{Mark: mark, Pool: pool})
	return s.marker.AcquireMark(ctx, mark, pool)
}

func (s *markSet) hasCordon(pool string) bool {
	return slices.Contains(s.acquired, nodeops.PoolMark{Mark: nodeops.Cordon, Pool: pool})
}

// retainMarks makes releaseMarks leave the marks of pool on its nodes.
func (s *markSet) retainMarks(pool string) {
	s.acquired = slices.DeleteFunc(s.acquired, func(mark nodeops.PoolMark) bool { return mark.Pool == pool })
}

func (s *markSet) releaseMarks(ctx context.Context) error {
	var errs []error
	for _, acquired := range slices.Backward(s.acquired) {
		errs = append(errs, s.marker.ReleaseMark(ctx, acquired.Mark, acquired.Pool))
	}
	s.acquired = nil
	return errors.Join(errs...)
}

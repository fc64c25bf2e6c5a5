package rotationstate

import (
	"fmt"
	"os"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// ClockVariable is the environment variable that overrides the current time, in RFC 3339 format.
const ClockVariable = "POOLSHIFT_NOW"

type clockKey struct{}

// WithClock returns a context in which rotations use now as the current time. It overrides ClockVariable.
func WithClock(ctx *pulumi.Context, now time.Time) *pulumi.Context {
	return ctx.WithValue(clockKey{}, now)
}

// GetCurrentTime returns the time at which schedules are evaluated.
func GetCurrentTime(ctx *pulumi.Context) (time.Time, error) {
	if now, ok := ctx.Value(clockKey{}).(time.Time); ok {
		return now, nil
	}
	override := os.Getenv(ClockVariable)
	if override == "" {
		return time.Now(), nil
	}
	now, err := time.Parse(time.RFC3339, override)
	if err != nil {
		return now, fmt.Errorf("%s: %.80q is not an RFC 3339 time, such as 2027-01-03T03:00:00Z",
			ClockVariable, override)
	}
	return now, nil
}

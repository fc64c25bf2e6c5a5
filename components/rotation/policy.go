package rotation

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/generation"
)

// Policy configures the rotations that happen without a change to an input.
type Policy struct {
	// Five cron fields; `hourly`, `daily`, `weekly` or `monthly`; or a period such as `5m` or `30d`. The first
	// `pulumi up` after a scheduled time rotates once.
	Schedule string `json:"schedule"`
	// The IANA time zone of a cron schedule. UTC if unset.
	TimeZone string `json:"timeZone"`
	// How long after a scheduled time its rotation may start. After that it is skipped until the next scheduled time.
	// No limit if unset.
	Window time.Duration `json:"window"`
	// Enables the schedule. Changes to inputs or to the token rotate even if it is false.
	Enabled *bool `json:"enabled" default:"true"`
	// Any new value rotates once, in the next update. Removing it does not rotate.
	Token pulumi.StringInput `json:"token" secret:"true" verbatim:"true"`
}

// Validate returns all validation errors of the policy.
func (p Policy) Validate() error {
	_, err := generation.ParsePolicy(p.Schedule, p.TimeZone, p.Window)
	return err
}

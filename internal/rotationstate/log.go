package rotationstate

import (
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// scheduleWarningPeriod is how long before a scheduled time a preview warns about it.
const scheduleWarningPeriod = 30 * time.Minute

// logDecision logs why the resource rotates, or why a scheduled rotation is deferred or imminent.
func (p *planner) logDecision(status Status) error {
	key, now, due := p.args.Key, p.input.Now, p.record.Current.Due
	isImminent := due.After(now) && due.Sub(now) <= scheduleWarningPeriod
	switch {
	case status.HasNewName && p.input.Stored != nil:
		return p.logInfof("%s rotates: %s", key, strings.Join(p.decision.Reasons, "; "))
	case status.HasNewName || status.StateUnavailable || !p.isScheduleEnabled():
		return nil
	case p.decision.DeferralReason != "":
		return p.logInfof("%s does not rotate on schedule yet: %s", key, p.decision.DeferralReason)
	case p.input.Schedule.Next(now).Before(due):
		return p.logWarningf("current time %s is earlier than that of a previous update; the next scheduled rotation "+
			"of %s remains %s unless the schedule is changed", now.Format(time.RFC3339), key, due.Format(time.RFC3339))
	case isImminent && p.ctx.DryRun():
		return p.logWarningf("the next scheduled time is %s, in %s: an update that starts after it rotates %s, "+
			"although this preview does not", due.Format(time.RFC3339), due.Sub(now).Round(time.Second), key)
	}
	return nil
}

func (p *planner) logReleased(status Status) error {
	for _, ref := range status.Released {
		err := p.logWarningf("%s was active but is no longer in Pulumi's state, so it will not be deleted; "+
			"if it still exists and nothing else manages it, delete it manually", ref.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) logInfof(format string, args ...any) error {
	return p.ctx.Log.Info(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: p.component})
}

func (p *planner) logWarningf(format string, args ...any) error {
	return p.ctx.Log.Warn(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: p.component})
}

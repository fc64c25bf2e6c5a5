package generation

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// InspectionResult is the result of inspecting the resource in state.
type InspectionResult struct {
	// Failed is true if the resource is in state but does not work: its create failed, or it is partly deleted.
	Failed bool
	// Reasons lists the causes for a new name that the inspection found.
	Reasons []string
	// BlockedBy describes what blocks scheduled rotations, such as a maintenance exclusion. It is empty if nothing does.
	BlockedBy string
	// BlockedUntil is when scheduled rotations are no longer blocked.
	BlockedUntil time.Time
	// WillShrink is true if the update shrinks the resource in place, unless it replaces the resource.
	WillShrink bool
}

// DecisionInput holds every value that a Decision depends on.
type DecisionInput struct {
	// Stored is nil if the state has no record.
	Stored *Record
	// Seed is the random value in state, or empty.
	Seed string
	// NameInState is the name of the resource in state, or empty.
	NameInState string
	// WasActive is true if the current generation of Stored has been active.
	WasActive bool
	// Retained is true if the resource in state has the option RetainOnDelete.
	Retained   bool
	Inspection InspectionResult
	// Desired is the generation that the program specifies, without Name and Due.
	Desired  Generation
	Schedule *Schedule
	// Enabled is false if scheduled rotations are turned off.
	Enabled bool
	Now     time.Time
	// TokenIsID is true if the token is a resource ID, which format 1 stored as an empty token.
	TokenIsID bool
}

// Decision holds the record to store, and whether the resource gets a new name.
type Decision struct {
	// Record is the next record. If the resource gets a new name, Record.Current.Name is still empty.
	Record Record
	// HasNewName is true if the resource gets a new name.
	HasNewName bool
	// Reasons lists the causes for the new name. It is empty for the first generation.
	Reasons []string
	// Scheduled is true if the schedule is the only cause.
	Scheduled bool
	// DeferralReason explains why a rotation whose scheduled time has passed is deferred, and until when.
	DeferralReason string
	// Nonce is the nonce for the new name. If it is empty, the caller must derive the nonce from a new seed.
	Nonce string
}

// BuildRecord returns d.Record with the new generation's name, which ends in nonce.
func (d Decision) BuildRecord(nonce string) Record {
	record := d.Record
	record.Current.Name = fmt.Sprintf("%s-%s-%s", record.Current.Key, record.Current.Hash[:hashLength], nonce)
	return record
}

// DecideRotation determines whether the resource gets a new name, and computes the next record.
func DecideRotation(in DecisionInput) Decision {
	next, active, reasons := in.classifyStoredGeneration()
	desired := in.Desired
	if in.Schedule != nil {
		desired.Schedule, desired.Due = in.Schedule.id, in.Schedule.Next(in.Now)
	}
	last := cmp.Or(active, &next.Current)
	desired.Token = cmp.Or(desired.Token, last.Token)
	if desired.Schedule == last.Schedule && last.Due.After(desired.Due) {
		desired.Due = last.Due
	}
	if active != nil && in.TokenIsID && active.Token == "" && next.NameCount == 0 {
		active = new(*active)
		active.Token = desired.Token
	}
	if active != nil {
		reasons = in.listRotationReasons(*active, desired)
		if len(reasons) == 0 {
			next.Current = *active
			next.Current.Summary, next.Current.MayBeSecret = desired.Summary, desired.MayBeSecret
			if desired.Schedule != active.Schedule {
				next.Current.Schedule, next.Current.Due = desired.Schedule, desired.Due
			}
			if in.Inspection.WillShrink {
				next.ShrinkCount++
			}
			// Due is unchanged, so an update that defers the rotation does not change the record.
			return Decision{Record: next, DeferralReason: in.formatDeferralReason(*active)}
		}
		if !in.Retained {
			next.Retired = appendRef(next.Retired, active.Ref())
		}
	}
	next.Current, next.Previous = desired, active
	next.NameCount++
	return Decision{
		Record:     next,
		HasNewName: true,
		Reasons:    reasons,
		Nonce:      in.deriveNonceFromStoredSeed(),
		Scheduled:  active != nil && len(reasons) == 1 && in.shouldRotateOnSchedule(*active),
	}
}

// ListReleased returns the current generation if it has been active and is no longer in the state. The next record
// omits it, so that Poolshift never deletes its resource.
func (in DecisionInput) ListReleased() []Ref {
	if in.Stored == nil || !in.WasActive || in.NameInState == in.Stored.Current.Name {
		return nil
	}
	return []Ref{in.Stored.Current.Ref()}
}

// classifyStoredGeneration classifies the current generation of in.Stored as active, orphaned, retired or released.
// It returns the updated record, and either the active generation or the reason why there is none.
func (in DecisionInput) classifyStoredGeneration() (next Record, active *Generation, reasons []string) {
	if in.Stored == nil {
		return next, nil, nil
	}
	next = *in.Stored
	current := next.Current
	switch inState := in.NameInState == current.Name; {
	case inState && !in.Inspection.Failed:
		return next, &current, nil
	case !in.WasActive:
		next.Orphaned = appendRef(next.Orphaned, current.Ref())
		reasons = []string{current.Name + " is missing or never became ready"}
	case inState:
		if !in.Retained {
			next.Retired = appendRef(next.Retired, current.Ref())
		}
		reasons = []string{current.Name + " has failed or is being deleted"}
	default:
		reasons = []string{current.Name + " is no longer in Pulumi's state"}
	}
	if previous := next.Previous; previous != nil && previous.Name == in.NameInState && !in.Inspection.Failed {
		next.Retired = slices.DeleteFunc(slices.Clone(next.Retired), func(ref Ref) bool { return ref == previous.Ref() })
		return next, previous, nil
	}
	return next, nil, reasons
}

// IsDue reports whether g.Due has passed and a rotation window is open.
func (in DecisionInput) IsDue(g Generation) bool {
	return in.hasScheduledTimePassed(g) && in.Schedule.isWindowOpen(in.Now)
}

func (in DecisionInput) hasScheduledTimePassed(g Generation) bool {
	return in.Schedule != nil && in.Enabled && g.Schedule == in.Schedule.id && !in.Now.Before(g.Due)
}

func (in DecisionInput) shouldRotateOnSchedule(g Generation) bool {
	return in.IsDue(g) && in.Inspection.BlockedBy == ""
}

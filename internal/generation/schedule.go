package generation

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A CI runner's image may have no time zone database.

	"github.com/robfig/cron/v3"

	"github.com/poolshift/poolshift/internal/validate"
)

// Schedule is a series of scheduled times. They do not depend on when the last rotation ran.
type Schedule struct {
	// id is equal for equivalent expressions, so that rewriting a schedule does not skip a rotation that is due.
	// It is a stored format.
	id       string
	period   time.Duration
	cron     *cron.SpecSchedule
	location *time.Location
	// window is how long after a scheduled time the rotation may start. Zero means no limit.
	window time.Duration
}

var (
	namedSchedules = map[string]string{
		"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 0", "monthly": "0 0 1 * *",
	}
	periodUnits = map[string]time.Duration{
		"m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
	periodPattern         = regexp.MustCompile(`^([0-9]{1,6}) ?([mhdwHDW])$`)
	timeZonePrefixPattern = regexp.MustCompile(`^(?:CRON_)?TZ=(\S*)\s*`)
	// Most cron implementations accept 7 for Sunday; robfig/cron accepts only 0.
	sundayRangePattern = regexp.MustCompile(`-7(,|$)`)
	sundayItemPattern  = regexp.MustCompile(`(^|,)7(,|$)`)
)

const maxPeriod = 3650 * 24 * time.Hour

// ParsePolicy parses the fields of a rotation policy. It returns nil if text is empty. Each error has its field's path.
func ParsePolicy(text, timeZone string, window time.Duration) (*Schedule, error) {
	var problems validate.Problems
	if text == "" {
		if timeZone != "" {
			problems.Addf("timeZone", "has no effect without a schedule")
		}
		if window != 0 {
			problems.Addf("window", "has no effect without a schedule")
		}
		return nil, problems.Err()
	}
	if window != 0 && (window < time.Minute || window > maxPeriod) {
		problems.Addf("window", "%s is outside 1m to 3650d", window)
	}
	if _, err := ParseSchedule("daily", timeZone); err != nil {
		problems.AddNested("timeZone", err)
		return nil, problems.Err()
	}
	schedule, err := ParseSchedule(text, timeZone)
	if problems.AddNested("schedule", err); err == nil {
		schedule.window = window
	}
	return schedule, problems.Err()
}

// ParseSchedule parses a five-field cron expression; hourly, daily, weekly or monthly; or a period such as 5m or 30d.
// timeZone is an IANA name; empty means UTC.
func ParseSchedule(text, timeZone string) (*Schedule, error) {
	text = strings.TrimSpace(text)
	if prefix := timeZonePrefixPattern.FindStringSubmatch(text); prefix != nil {
		if timeZone != "" && timeZone != prefix[1] {
			return nil, fmt.Errorf("the TZ prefix is %q, but timeZone is %q; set only one", prefix[1], timeZone)
		}
		text, timeZone = text[len(prefix[0]):], prefix[1]
	}
	location, err := time.LoadLocation(timeZone)
	if err != nil || location == time.Local {
		return nil, fmt.Errorf("%.80q is not a time zone, such as Europe/Stockholm", timeZone)
	}
	if match := periodPattern.FindStringSubmatch(text); match != nil {
		count, _ := strconv.Atoi(match[1])
		unit := periodUnits[strings.ToLower(match[2])]
		switch {
		case count == 0 || count > int(maxPeriod/unit):
			return nil, fmt.Errorf("the period %q must be between 1m and 3650d", text)
		case location != time.UTC:
			return nil, fmt.Errorf("the period %q is counted from 1970-01-01 UTC and takes no time zone; "+
				"use a cron expression for local times", text)
		}
		period := time.Duration(count) * unit
		return &Schedule{id: period.String(), period: period}, nil
	}
	return parseCron(text, location)
}

func parseCron(text string, location *time.Location) (*Schedule, error) {
	if expression, ok := namedSchedules[strings.ToLower(strings.TrimPrefix(text, "@"))]; ok {
		text = expression
	}
	fields := strings.Fields(text)
	if len(fields) != 5 || strings.ContainsAny(text, "@=") {
		return nil, fmt.Errorf(`%.80q is not a schedule: use five cron fields such as "0 3 * * SUN"; `+
			"hourly, daily, weekly or monthly; or a period in m, h, d or w, such as 30d", text)
	}
	fields[4] = sundayRangePattern.ReplaceAllString(fields[4], "-6,0$1")
	fields[4] = sundayItemPattern.ReplaceAllString(fields[4], "${1}0$2")
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a cron expression: %w", text, err)
	}
	spec := parsed.(*cron.SpecSchedule)
	if spec.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, fmt.Errorf("%.80q matches no calendar date", text)
	}
	id := fmt.Sprintf("%x %x %x %x %x %s", spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow, location)
	return &Schedule{id: id, cron: spec, location: location}, nil
}

// isWindowOpen reports whether a rotation may start at t. The window is measured in elapsed time, so a daylight-saving
// transition does not change its length.
func (s *Schedule) isWindowOpen(t time.Time) bool {
	return s.window == 0 || !s.Next(t.Add(-s.window)).After(t)
}

// allHoursMask is the bit mask of a cron hour field that matches all 24 hours.
const allHoursMask = 1<<24 - 1

// Next returns the first scheduled time after t, in UTC.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.cron == nil {
		seconds := int64(s.period.Seconds())
		return time.Unix((t.Unix()/seconds+1)*seconds, 0).UTC()
	}
	// An hourly schedule follows elapsed time through a daylight-saving transition.
	if s.cron.Hour&allHoursMask == allHoursMask {
		return s.cron.Next(t.In(s.location)).UTC()
	}
	// Any other schedule follows the wall clock. robfig/cron would omit a skipped local time and return a repeated one
	// twice, so it is given wall-clock times labeled as UTC.
	for wallTime := convertToWallClock(t.In(s.location)); ; {
		if wallTime = s.cron.Next(wallTime); wallTime.IsZero() {
			return wallTime
		}
		if instant := findFirstInstant(wallTime, s.location); instant.After(t) {
			return instant.UTC()
		}
	}
}

// convertToWallClock returns the local date and time of t, labeled as UTC.
func convertToWallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// findFirstInstant returns the first instant at which the local time in location is wallTime or later.
func findFirstInstant(wallTime time.Time, location *time.Location) time.Time {
	for zone := wallTime.Add(-24 * time.Hour).In(location); ; {
		_, offset := zone.Zone()
		start, end := zone.ZoneBounds()
		instant := wallTime.Add(-time.Duration(offset) * time.Second)
		if instant.Before(start) {
			return start
		}
		if end.IsZero() || instant.Before(end) {
			return instant
		}
		zone = end
	}
}

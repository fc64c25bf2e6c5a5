package generation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseTime(t require.TestingT, text string) time.Time {
	parsed, err := time.Parse("2006-01-02T15:04", text)
	require.NoError(t, err)
	return parsed
}

func TestNextReturnsScheduledTimes(t *testing.T) {
	for _, test := range []struct {
		schedule, timeZone, from string
		expected                 []string
	}{
		{"hourly", "", "2027-01-02T07:00", []string{"2027-01-02T08:00", "2027-01-02T09:00"}},
		{" Daily ", "", "2027-01-02T07:21", []string{"2027-01-03T00:00"}},
		{"@weekly", "", "2027-01-02T07:21", []string{"2027-01-03T00:00", "2027-01-10T00:00"}},
		{"monthly", "Asia/Tokyo", "2027-01-02T07:21", []string{"2027-01-31T15:00"}},
		{"5m", "", "2027-01-02T07:21", []string{"2027-01-02T07:25", "2027-01-02T07:30"}},
		{"30d", "", "2027-01-02T07:21", []string{"2027-02-01T00:00", "2027-03-03T00:00"}},
		{"0 3 * * sun", "", "2027-01-03T02:59", []string{"2027-01-03T03:00"}},
		{"0 3 * * 7", "", "2027-01-02T00:00", []string{"2027-01-03T03:00"}},
		{
			"0 3 * * 6-7", "", "2027-01-02T00:00",
			[]string{"2027-01-02T03:00", "2027-01-03T03:00", "2027-01-09T03:00"},
		},
		{"CRON_TZ=America/New_York 0 3 * * *", "", "2027-01-02T00:00", []string{"2027-01-02T08:00"}},
		{"0 0 29 2 *", "", "2027-01-02T00:00", []string{"2028-02-29T00:00"}},
		// A skipped local time is scheduled at the transition, and a repeated one is scheduled once.
		{
			"30 2 * * *", "Europe/Stockholm", "2027-03-27T00:00",
			[]string{"2027-03-27T01:30", "2027-03-28T01:00", "2027-03-29T00:30"},
		},
		{"30 2 * * *", "Europe/Stockholm", "2027-10-30T12:00", []string{"2027-10-31T00:30", "2027-11-01T01:30"}},
		{"30 1 * * *", "America/New_York", "2027-11-07T06:10", []string{"2027-11-08T06:30"}},
		{"daily", "America/Santiago", "2027-09-04T12:00", []string{"2027-09-05T04:00", "2027-09-06T03:00"}},
		{
			"hourly", "Europe/Stockholm", "2027-10-30T23:30",
			[]string{"2027-10-31T00:00", "2027-10-31T01:00", "2027-10-31T02:00"},
		},
	} {
		t.Run(test.schedule+" from "+test.from, func(t *testing.T) {
			schedule, err := ParseSchedule(test.schedule, test.timeZone)
			require.NoError(t, err)
			now := parseTime(t, test.from)
			for _, expected := range test.expected {
				now = schedule.Next(now)
				assert.Equal(t, parseTime(t, expected), now)
			}
		})
	}
}

func TestParsePolicyRejectsInvalidSchedules(t *testing.T) {
	for _, test := range []struct{ schedule, timeZone, expectedError string }{
		{"fortnightly", "", "not a schedule"},
		{"0 0 3 * * SUN", "", "not a schedule"},
		{"@every 5m", "", "not a schedule"},
		{"TZ=UTC", "", "not a schedule"},
		{"61 * * * *", "", "not a cron expression"},
		{"0 0 30 2 *", "", "matches no calendar date"},
		{"0m", "", "between 1m"},
		{"999999w", "", "between 1m"},
		{"30d", "Europe/Paris", "takes no time zone"},
		{"daily", "Mars/Olympus", "timeZone: "},
		{"daily", "Local", "timeZone: "},
		{"TZ=UTC daily", "Europe/Paris", "but timeZone is"},
		{"", "UTC", "without a schedule"},
	} {
		t.Run(test.schedule+" "+test.timeZone, func(t *testing.T) {
			_, err := ParsePolicy(test.schedule, test.timeZone, 0)
			assert.ErrorContains(t, err, test.expectedError)
		})
	}
}

// A record stores the ID. If it changed, every schedule would restart, and a rotation that is due would be skipped.
func TestScheduleIDsNeverChange(t *testing.T) {
	for _, test := range []struct{ schedule, timeZone, expectedID string }{
		{"weekly", "", "1 1 80000000fffffffe 8000000000001ffe 1 UTC"},
		{"0 0 * * 7", "", "1 1 80000000fffffffe 8000000000001ffe 1 UTC"},
		{"*/30 2-4 1,15 JAN *", "Europe/Stockholm", "40000001 1c 8002 2 800000000000007f Europe/Stockholm"},
		{"30d", "", "720h0m0s"},
		{"90m", "", "1h30m0s"},
	} {
		t.Run(test.schedule, func(t *testing.T) {
			schedule, err := ParseSchedule(test.schedule, test.timeZone)
			require.NoError(t, err)
			assert.Equal(t, test.expectedID, schedule.id)
		})
	}
}

func TestScheduledRotationStartsOnlyInWindow(t *testing.T) {
	// Stockholm's local time skips 02:30 on 28 March, and repeats it on 31 October. The times below are UTC.
	schedule, err := ParsePolicy("30 2 * * SUN", "Europe/Stockholm", 2*time.Hour)
	require.NoError(t, err)
	for _, test := range []struct{ now, expectedDeferral string }{
		{"2027-01-10T01:29", "the next opens at 2027-01-10T01:30:00Z"},
		{"2027-01-10T01:30", ""},
		{"2027-01-10T03:29", ""},
		{"2027-01-10T03:30", "the next opens at 2027-01-17T01:30:00Z"},
		{"2027-01-13T12:00", "the next opens at 2027-01-17T01:30:00Z"},
		{"2027-03-28T00:59", "the next opens at 2027-03-28T01:00:00Z"},
		{"2027-03-28T02:59", ""},
		{"2027-03-28T03:00", "the next opens at 2027-04-04T00:30:00Z"},
		{"2027-10-31T00:30", ""},
		{"2027-10-31T02:29", ""},
		{"2027-10-31T02:30", "the next opens at 2027-11-07T01:30:00Z"},
	} {
		t.Run(test.now, func(t *testing.T) {
			stored := &Record{Current: Generation{
				Name: "web", Schedule: schedule.id, Due: parseTime(t, "2027-01-03T01:30"),
			}}
			in := DecisionInput{
				Stored: stored, NameInState: "web", Schedule: schedule, Enabled: true, Now: parseTime(t, test.now),
			}
			isWindowOpen := test.expectedDeferral == ""
			decision := DecideRotation(in)
			assert.Equal(t, isWindowOpen, decision.HasNewName)
			assert.Equal(t, isWindowOpen, decision.Scheduled)
			assert.Contains(t, decision.DeferralReason, test.expectedDeferral)

			in.Inspection = InspectionResult{BlockedBy: "a freeze", BlockedUntil: parseTime(t, "2027-12-01T00:00")}
			if isWindowOpen {
				const reason = "a freeze lasts until 2027-12-01T00:00:00Z, " +
					"and the next window opens at 2027-12-05T01:30:00Z"
				assert.Equal(t, Decision{Record: *stored, DeferralReason: reason}, DecideRotation(in))
			}
			in.Desired.Token = "new"
			assert.True(t, DecideRotation(in).HasNewName, "a new token causes a rotation at any time")
		})
	}
}

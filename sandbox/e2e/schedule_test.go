package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

func TestSchedulesRotatePoolsAndVMs(t *testing.T) {
	t.Parallel()
	const (
		sundays  = `schedule: "0 3 * * SUN"`
		disabled = sundays + ", enabled: false"
		local    = `schedule: "30 2 * * *", timeZone: Europe/Stockholm`
	)
	formatConfig := func(policy, size string) string {
		options := fmt.Sprintf("machineType: n4-standard-%s, rotation: {%s}", size, policy)
		return testenv.FormatAttachedStackFile(zone, "web: {"+options+"}", formatVMsEntry(formatVM(options)))
	}
	s := startStack(t, formatConfig("", "2"))
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-01T00:00:00Z")
	s.pulumi.runUp()
	s.cloud.discardWrites()

	// Each step uses the state of the previous one, so the steps are not subtests.
	for _, step := range []struct {
		name, now, policy, size string
		rotates                 bool
		previewPhrase, next     string
	}{
		{name: "a schedule is added", now: "01-04T00:00", policy: sundays, size: "2", next: "01-10T03:00"},
		{
			name: "between scheduled times", now: "01-10T02:50", policy: sundays, size: "2",
			previewPhrase: "the next scheduled time is 2027-01-10T03:00:00Z, in 10m",
		},
		{
			name: "at the scheduled time", now: "01-10T03:00", policy: sundays, size: "2", rotates: true,
			previewPhrase: "rotates: the scheduled time 2027-01-10T03:00:00Z", next: "01-17T03:00",
		},
		{name: "the clock is set back", now: "01-02T00:00", policy: sundays, size: "2"},
		{name: "the clock passes earlier scheduled times again", now: "01-10T04:00", policy: sundays, size: "2"},
		{name: "five scheduled times were missed", now: "02-15T00:00", policy: sundays, size: "2", rotates: true},
		{name: "disabled, and scheduled times pass", now: "03-01T00:00", policy: disabled, size: "2"},
		{name: "disabled, and the machine type changes", now: "03-01T01:00", policy: disabled, size: "4", rotates: true},
		{
			name: "disabled, and the token changes", now: "03-01T02:00", policy: disabled + ", token: 1", size: "4",
			rotates: true,
		},
		{name: "enabled after missed scheduled times", now: "03-20T00:00", policy: sundays, size: "4", rotates: true},
		{name: "the schedule changes", now: "03-27T12:00", policy: local, size: "4", next: "03-28T01:00"},
		{name: "daylight saving skips the scheduled time", now: "03-28T01:00", policy: local, size: "4", rotates: true},
		{name: "first occurrence of a repeated local time", now: "10-31T00:30", policy: local, size: "4", rotates: true},
		{name: "second occurrence of a repeated local time", now: "10-31T01:45", policy: local, size: "4"},
		{name: "the schedule is removed", now: "12-01T00:00", size: "4"},
	} {
		s.shell.setEnv("POOLSHIFT_NOW", "2027-"+step.now+":00Z")
		s.setConfig(formatConfig(step.policy, step.size))
		if step.previewPhrase != "" {
			requireOutputContains(t, s.pulumi.runPreview(), step.previewPhrase)
		}
		s.pulumi.runUp()
		steps := s.cloud.takeLifecycleEvents()
		if !step.rotates {
			assert.Empty(t, steps, step.name)
		} else if assert.ElementsMatch(t, []string{"create pool", "delete pool", "create vm", "delete vm"}, steps,
			step.name) {
			assert.Less(t, slices.Index(steps, "create vm"), slices.Index(steps, "delete vm"), step.name)
		}
		if step.next != "" {
			outputs := s.pulumi.getOutputs()
			assert.Equal(t, "2027-"+step.next+":00Z", outputs.Pools["web"].NextRotation, step.name)
			assert.Equal(t, "2027-"+step.next+":00Z", outputs.VMs["ml"].NextRotation, step.name)
			s.requireNoChanges()
		}
	}
}

func TestWindowsAndExclusionsDeferScheduledRotation(t *testing.T) {
	t.Parallel()
	formatConfig := func(token string) string {
		options := `machineType: e2-small, rotation: {schedule: "0 3 * * SUN", window: 4h, token: ` + token + "}"
		return testenv.FormatAttachedStackFile(zone, "web: {"+options+"}",
			formatVMsEntry(formatVM("subnetwork: projects/p/regions/europe-north2/subnetworks/s, "+options)))
	}
	s := startStack(t, formatConfig("a"))
	setClock := func(now string) { s.shell.setEnv("POOLSHIFT_NOW", "2027-"+now+":00Z") }
	setExclusion := func(scope string) {
		s.env.Cloud.EditCluster(func(cluster *container.Cluster) {
			cluster.CurrentMasterVersion = "1.35.1-gke.100"
			exclusion := container.TimeWindow{
				StartTime: "2027-01-15T00:00:00Z", EndTime: "2027-02-01T00:00:00Z",
				MaintenanceExclusionOptions: &container.MaintenanceExclusionOptions{Scope: scope},
			}
			cluster.MaintenancePolicy.Window = &container.MaintenanceWindow{
				MaintenanceExclusions: map[string]container.TimeWindow{"sale": exclusion},
			}
		})
	}
	setClock("01-04T00:00")
	s.pulumi.runUp()
	version := s.cloud.requirePool("web").Version
	s.cloud.discardWrites()

	setClock("01-13T12:00")
	requireOutputContains(t, s.pulumi.runUp("--expect-no-changes"),
		"web does not rotate on schedule yet: its window has closed, and the next opens at 2027-01-17T03:00:00Z",
		"ml does not rotate")
	setClock("01-17T04:00")
	setExclusion("NO_UPGRADES")
	requireOutputContains(t, s.pulumi.runUp(),
		"the maintenance exclusion sale lasts until 2027-02-01T00:00:00Z, and the next window opens at 2027-02-07T03:00:00Z")
	assert.Equal(t, []string{"create vm", "delete vm"}, s.cloud.takeLifecycleEvents())
	setExclusion("NO_MINOR_UPGRADES")
	s.pulumi.runUp()
	assert.Equal(t, []any{poolRotationEvents, version},
		[]any{s.cloud.takeLifecycleEvents(), s.cloud.requirePool("web").Version})
	s.requireNoChanges()

	setExclusion("NO_UPGRADES")
	s.setConfig(formatConfig("b"))
	requireOutputContains(t, s.pulumi.runUp(), "postpones only scheduled rotations")
	assert.Equal(t, "1.35.1-gke.100", s.cloud.requirePool("web").Version)
}

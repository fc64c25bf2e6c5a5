package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/poolshift/poolshift/internal/kubestate"
)

func TestCrashIsExpectedOnlyAroundAnotherWorkloadsOutage(t *testing.T) {
	scheduler, start, db := NewStageScheduler(), time.Now(), kubestate.Workload{Name: "db"}
	idle, down := WorkloadStatus{}, WorkloadStatus{Slot: Slot{Stage: StageDowntime}, Busy: true, Down: true}
	assert.False(t, scheduler.IsCrashExpected(idle, start), "before the outage")

	scheduler.UpdateStatus(db, idle, down, start)
	assert.True(t, scheduler.IsCrashExpected(idle, start), "during the outage")
	assert.False(t, scheduler.IsCrashExpected(down, start), "during the workload's own outage")

	scheduler.UpdateStatus(db, down, WorkloadStatus{Slot: down.Slot, HasReplacement: true}, start.Add(time.Minute))
	assert.True(t, scheduler.IsCrashExpected(idle, start.Add(2*time.Minute)), "within the restart backoff")
	assert.False(t, scheduler.IsCrashExpected(idle, start.Add(3*time.Minute)), "after the restart backoff")
}

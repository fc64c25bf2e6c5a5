package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/journal"
)

// formatDecisions returns one line for each decision, or "nothing".
func formatDecisions(decisions ...Decision) string {
	var lines []string
	for _, decision := range decisions {
		request := decision.Request
		line := fmt.Sprint(decision.Action, " ", request.Pool)
		for _, part := range []struct {
			applies bool
			text    string
		}{
			{request.Successor != "", " to " + request.Successor},
			{len(request.NewPools) > 0, fmt.Sprint(" after ", request.NewPools)},
			{len(request.OtherDrains) > 0, " alongside " + strings.TrimPrefix(fmt.Sprint(request.OtherDrains), "map")},
			{request.BestEffort, ", best effort"},
			{request.Settings != nil && request.Settings.Force, ", with force"},
			{decision.Action == ActionDrain && request.Settings == nil, ", with the journal's settings"},
			{decision.Message != "" && decision.Message != orphanDescription, ": " + decision.Message},
		} {
			if part.applies {
				line += part.text
			}
		}
		lines = append(lines, line)
	}
	return cmp.Or(strings.Join(lines, "\n"), "nothing")
}

var (
	forceSettings = plan.Settings{Force: true}
	rotatedPool   = Pool{
		Name: "web-2", IsNew: true, Registered: true, Stored: "web-1", Retired: []string{"web-1"},
		HasReadyMarker: true, Drain: forceSettings,
	}
	unchangedPool     = Pool{Name: "db-1", Registered: true, Stored: "db-1", HasReadyMarker: true}
	poolWithoutMarker = Pool{Name: "db-1", Registered: true, Stored: "db-1"}
)

// modifyPool returns a copy of pool that edit has changed.
func modifyPool(pool Pool, edit func(*Pool)) Pool {
	edit(&pool)
	return pool
}

func TestDecideDelete(t *testing.T) {
	newUpdate := func(pools ...Pool) Intent { return Intent{Declared: true, Pools: pools} }
	newPreview := func(pools ...Pool) Intent { return Intent{Preview: true, Pools: pools} }
	newDestroy := func(pools ...Pool) Intent { return Intent{Declared: true, Destroy: true, Pools: pools} }
	jobsPool := Pool{Name: "jobs-2", IsNew: true, Stored: "jobs-1", Retired: []string{"jobs-1"}}
	for _, test := range []struct {
		name     string
		intent   Intent
		deletion Deletion
		expected string
	}{
		{
			"rotation", newUpdate(rotatedPool, unchangedPool),
			Deletion{Pool: "web-1"}, "drain web-1 to web-2 after [web-2], with force",
		},
		{
			"two rotations", newUpdate(rotatedPool, jobsPool),
			Deletion{Pool: "web-1"}, "drain web-1 to web-2 after [web-2 jobs-2] alongside [jobs-1:jobs-2], with force",
		},
		{"preview of a rotation", newPreview(rotatedPool), Deletion{Pool: "web-1"}, "skip web-1"},
		{
			"preview of a retry", newPreview(modifyPool(rotatedPool, func(p *Pool) { p.IsNew = false })),
			Deletion{Pool: "web-1"}, "drain web-1 to web-2, with force",
		},
		{
			"pool moved to another cluster", newUpdate(modifyPool(rotatedPool, func(p *Pool) { p.Name, p.IsNew = "", false })),
			Deletion{Pool: "web-1"}, "drain web-1, with force",
		},
		{"removed pool", newUpdate(unchangedPool), Deletion{Pool: "web-1", Drain: &forceSettings}, "drain web-1, with force"},
		{
			"removed pool without a ready marker", newUpdate(unchangedPool),
			Deletion{Pool: "web-1"}, "drain web-1, with the journal's settings",
		},
		{"last attached pool", Intent{}, Deletion{Pool: "web-1", Drain: &forceSettings}, "drain web-1, with force"},
		{"retained pool", newUpdate(rotatedPool), Deletion{Pool: "web-1", Retained: true}, "skip web-1"},
		{
			"protected pool", newUpdate(), Deletion{Pool: "web-1", Protected: true},
			"reject web-1: web-1 is protected, so it is kept and is not drained; unprotect it to delete it",
		},
		{
			"delete before replace", newUpdate(modifyPool(rotatedPool, func(p *Pool) { p.Registered = false })),
			Deletion{Pool: "web-1", DeleteFirstCause: "Cause"},
			"reject web-1: web-1 would be deleted before its successor exists, so it is kept. Cause",
		},
		{
			"replacement under the same name", newUpdate(unchangedPool), Deletion{Pool: "db-1", DeleteFirstCause: "Cause"},
			"reject db-1: db-1 would be deleted before its successor exists, so it is kept. Cause",
		},
		{
			"cluster is deleted", Intent{DeletesCluster: true, Pools: []Pool{unchangedPool}},
			Deletion{Pool: "db-1", InOwnCluster: true}, "skip db-1",
		},
		{"retry of a failed cluster deletion", Intent{}, Deletion{Pool: "db-1", InOwnCluster: true}, "skip db-1"},
		{
			"cluster is kept without pools", newUpdate(),
			Deletion{Pool: "db-1", InOwnCluster: true, Drain: &forceSettings}, "drain db-1, with force",
		},
		{"destroy of the cluster", newDestroy(poolWithoutMarker), Deletion{Pool: "db-1", InOwnCluster: true}, "skip db-1"},
		{
			"targeted destroy of one pool", newDestroy(poolWithoutMarker, rotatedPool),
			Deletion{Pool: "db-1", InOwnCluster: true}, "drain db-1, best effort",
		},
		{
			"destroy of attached pools", newDestroy(poolWithoutMarker, Pool{Name: "web-1", Registered: true}),
			Deletion{Pool: "db-1"}, "drain db-1 alongside [web-1:], best effort",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, formatDecisions(decideDelete(test.intent, test.deletion)))
		})
	}
}

func TestDecideCreateAndFollowUp(t *testing.T) {
	gkePools := []*container.NodePool{
		{Name: "web-1", Status: "RUNNING"},
		{Name: "db-1", Status: "RUNNING"},
		{Name: "theirs", Status: "RUNNING"},
		{Name: "failed", Status: "ERROR"},
		{Name: "orphan", Status: "RUNNING"},
	}
	poolWithOrphans := modifyPool(rotatedPool, func(p *Pool) {
		p.Retired, p.Orphaned = nil, []string{"failed", "orphan", "never"}
	})
	newTakeover := func(name string) Pool {
		return modifyPool(rotatedPool, func(p *Pool) { p.Retired, p.Replaces = nil, name })
	}
	const (
		unknownPool = `reject their: replaces: the cluster has no pool "their"; did you mean "theirs"?`
		ownPool     = "reject db-1: replaces: db-1 is one of this program's own pools"
		sameName    = "reject db-1: db-1 would be replaced under its own name; to rotate it, set a new rotation.token"
	)
	for _, test := range []struct {
		name                             string
		pool                             Pool
		preview                          bool
		expectedCreate, expectedFollowUp string
	}{
		{"rotation", rotatedPool, false, "nothing", "nothing"},
		{
			"orphans of failed creates", poolWithOrphans, false,
			"try to delete failed alongside [never:web-2 orphan:web-2]",
			"delete failed to web-2 after [web-2] alongside [never:web-2 orphan:web-2], with force\n" +
				"delete orphan to web-2 after [web-2] alongside [failed:web-2 never:web-2], with force",
		},
		{
			"preview with orphans", poolWithOrphans, true,
			"try to delete failed alongside [never:web-2 orphan:web-2]\n" +
				"try to delete orphan alongside [failed:web-2 never:web-2]",
			"nothing",
		},
		{
			"orphans already deleted",
			modifyPool(unchangedPool, func(p *Pool) { p.Orphaned, p.DeletedOrphans = []string{"orphan"}, []string{"orphan"} }),
			false, sameName, "nothing",
		},
		{"pool added to the program again", poolWithoutMarker, false, sameName, "restore db-1"},
		{"takeover", newTakeover("theirs"), false, "nothing", "take over theirs to web-2 after [web-2], with force"},
		{"takeover of an unknown pool", newTakeover("their"), false, unknownPool, unknownPool},
		{"takeover of the program's own pool", newTakeover("db-1"), false, ownPool, ownPool},
	} {
		t.Run(test.name, func(t *testing.T) {
			intent := Intent{Preview: test.preview, Pools: []Pool{test.pool, unchangedPool}}
			assert.Equal(t, test.expectedCreate, formatDecisions(decideCreate(intent, test.pool, gkePools)...))
			assert.Equal(t, test.expectedFollowUp, formatDecisions(decideFollowUp(intent, test.pool, gkePools)...))
			if test.expectedFollowUp != "nothing" {
				assert.True(t, NeedsFollowUp(test.pool))
			}
		})
	}
}

func TestDecideUnfinishedRotation(t *testing.T) {
	reverted := Pool{Name: "web-3", IsNew: true, Stored: "web-2", Retired: []string{"web-0", "web-1", "web-2"}}
	retained := modifyPool(reverted, func(p *Pool) { p.Retired = p.Retired[:2] })
	rolledBack := map[string]journal.Outcome{"web-1": journal.OutcomeRolledBack, "web-2": ""}
	drained := map[string]journal.Outcome{"web-1": journal.OutcomeDrained, "web-2": ""}
	for _, test := range []struct {
		name     string
		pool     Pool
		outcomes map[string]journal.Outcome
		expected string
	}{
		{
			"rolled back", reverted, rolledBack,
			"try to delete web-2 to web-1: which an unfinished rotation created to replace web-1",
		},
		{
			"drained", reverted, drained,
			"try to delete web-1 to web-2: which an earlier rotation drained but did not delete",
		},
		{"rolled back with a retained pool", retained, rolledBack, "nothing"},
		{"drained with a retained pool", retained, drained, "nothing"},
		{"no journal entries", reverted, nil, "nothing"},
	} {
		t.Run(test.name, func(t *testing.T) {
			decisions := decideUnfinishedRotation(Intent{Pools: []Pool{test.pool}}, test.pool, test.outcomes)
			assert.Equal(t, test.expected, formatDecisions(decisions...))
		})
	}
}

func TestDecideOrphanCleanup(t *testing.T) {
	healthy, failed := &container.NodePool{Status: "RUNNING"}, &container.NodePool{Status: "ERROR"}
	for _, test := range []struct {
		name       string
		isOrphaned bool
		pool       *container.NodePool
		expected   string
	}{
		{"orphan that does not exist", true, nil, "skip p"},
		{"healthy orphan", true, healthy, "delete p"},
		{"failed current generation", false, failed, "delete p"},
		{
			"healthy current generation", false, healthy,
			"skip p: pool p is not in Pulumi's state but is healthy, and may belong to another owner now, so it is kept",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.expected, formatDecisions(decideOrphanCleanup(Intent{}, "p", test.isOrphaned, test.pool)))
		})
	}
}

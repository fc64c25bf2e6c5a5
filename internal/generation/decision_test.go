package generation

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// generationSpec holds the values that a generation is created for.
type generationSpec struct {
	input, token, scope string
	period              time.Duration
	// periodIndex is the number of whole periods since the Unix epoch.
	periodIndex int64
}

// stackModel models a stack with one rotating resource. It computes its expectations without reading a Record.
type stackModel struct {
	t *rapid.T

	config          generationSpec
	now             time.Time
	enabled, retain bool

	// These fields model Pulumi's state.
	record           *Record
	seed             string
	refInState       Ref
	failed, retained bool
	servedOutput     string

	// active is nil unless the state has a working resource that the record names.
	active *generationSpec
	// last is the generation that the last update created or kept, and lastRef identifies it.
	last      generationSpec
	lastRef   Ref
	wasActive map[Ref]bool
	// orphans are the resources that failed creates have left outside the state.
	orphans    []Ref
	usedNonces map[string]bool
	seedCount  int
}

func (m *stackModel) pickOne[T any](label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(m.t, label)
}

func (m *stackModel) generateSeed() string {
	m.seedCount++
	return fmt.Sprintf("%06x", m.seedCount)
}

// applyRandomEvent applies one config edit, resource failure or clock change between two updates.
func (m *stackModel) applyRandomEvent() {
	switch m.pickOne("event", "input", "token", "period", "enabled", "scope", "retain", "state removal", "failure",
		"clock", "clock", "clock", "clock") {
	case "input":
		m.config.input = m.pickOne("input", "a", "b")
	case "token":
		m.config.token = m.pickOne("token", "", "x", "y")
	case "period":
		m.config.period = m.pickOne("period", 0, time.Hour, 3*time.Hour)
	case "enabled":
		m.enabled = !m.enabled
	case "scope":
		m.config.scope = m.pickOne("scope", "zone-a", "zone-b")
	case "retain":
		m.retain = !m.retain
	case "state removal": // A user removes the resource from the state, or a refresh finds it deleted.
		m.refInState, m.failed, m.active = Ref{}, false, nil
	case "failure":
		m.failed, m.active = m.refInState.Name != "", nil
	case "clock":
		m.now = m.now.Add(time.Duration(rapid.IntRange(-8, 8).Draw(m.t, "half hours")) * 30 * time.Minute)
	}
}

func (m *stackModel) newDecisionInput() DecisionInput {
	in := DecisionInput{
		Stored:      m.record,
		Seed:        m.seed,
		NameInState: m.refInState.Name,
		WasActive:   m.record != nil && m.servedOutput == m.record.Current.Name,
		Retained:    m.retained,
		Inspection:  InspectionResult{Failed: m.failed},
		Enabled:     m.enabled,
		Now:         m.now,
		Desired: Generation{
			Scope: m.config.scope, Key: "web", Token: m.config.token,
			Hash:    HashInputs(map[string]any{"input": m.config.input}),
			Summary: map[string]string{"input": m.config.input},
		},
	}
	if m.config.period > 0 {
		in.Schedule, _ = ParseSchedule(fmt.Sprintf("%.0fh", m.config.period.Hours()), "")
	}
	return in
}

// predictGeneration returns the expected next generation, and whether it needs a new name.
func (m *stackModel) predictGeneration() (next generationSpec, needsNewName bool) {
	from := *cmp.Or(m.active, &m.last)
	next = m.config
	next.token = cmp.Or(next.token, from.token)
	if next.period > 0 {
		next.periodIndex = m.now.Unix() / int64(next.period.Seconds())
	}
	samePeriod := next.period == from.period
	isEdited := next.input != from.input || next.token != from.token || next.scope != from.scope
	isDue := m.enabled && samePeriod && next.periodIndex > from.periodIndex
	needsNewName = m.active == nil || isEdited || isDue
	keepsPeriodIndex := !needsNewName || next.periodIndex < from.periodIndex
	if samePeriod && keepsPeriodIndex {
		next.periodIndex = from.periodIndex
	}
	return next, needsNewName
}

// runUpdate simulates one update, which may stop between any two of its steps.
func (m *stackModel) runUpdate() {
	in := m.newDecisionInput()
	next, needsNewName := m.predictGeneration()
	decision := DecideRotation(in)
	hasNewName := decision.HasNewName
	require.Equal(m.t, needsNewName, hasNewName, "%v", decision.Reasons)
	require.Equal(m.t, needsNewName && m.record != nil, len(decision.Reasons) > 0,
		"each new name except the first has a reason")
	var released []Ref
	if m.wasActive[m.lastRef] && m.refInState != m.lastRef {
		released = []Ref{m.lastRef}
	}
	require.Equal(m.t, released, in.ListReleased())

	outcome := m.pickOne("outcome", "seed only", "record only", "create fails", "create fails and is stored",
		"no served output", "success", "success", "success", "success")
	needsNewSeed := m.seed == "" || hasNewName
	if outcome != "record only" && needsNewSeed {
		m.seed = m.generateSeed()
	}
	if outcome == "seed only" {
		return
	}
	record := decision.Record
	if hasNewName {
		require.Equal(m.t, m.record != nil && in.Seed != "" && released == nil, decision.Nonce != "",
			"a preview shows the name")
		nonce := cmp.Or(decision.Nonce, in.DeriveNonce(m.generateSeed()))
		require.NotContains(m.t, m.usedNonces, nonce, "a nonce is used once")
		m.usedNonces[nonce] = true
		record = decision.BuildRecord(nonce)
	}
	m.requireConsistentRecord(record, hasNewName, released)
	m.record, m.last, m.lastRef = &record, next, record.Current.Ref()

	leavesOrphan := outcome == "record only" || outcome == "create fails"
	switch {
	case hasNewName && leavesOrphan:
		m.orphans = append(m.orphans, m.lastRef)
	case hasNewName && outcome == "create fails and is stored":
		m.refInState, m.failed, m.retained, m.active = m.lastRef, true, m.retain, nil
	default:
		m.refInState, m.failed, m.retained, m.active = m.lastRef, false, m.retain, &next
		if outcome != "no served output" {
			m.servedOutput, m.wasActive[m.refInState] = m.refInState.Name, true
		}
	}
}

// requireConsistentRecord compares the lists in record, which is about to be stored, with the model's history.
func (m *stackModel) requireConsistentRecord(record Record, hasNewName bool, released []Ref) {
	require.Equal(m.t, m.config.scope, record.Current.Scope)
	for _, ref := range record.Orphaned {
		require.False(m.t, m.wasActive[ref], "%v has been active, so it must not be deleted as an orphan", ref)
	}
	for _, ref := range append(released, record.Current.Ref()) {
		require.NotContains(m.t, slices.Concat(record.Retired, record.Orphaned), ref)
	}
	if len(record.Orphaned) < maxRefCount {
		require.Subset(m.t, record.Orphaned, m.orphans, "each orphan is recorded with its own scope")
	}
	if hasNewName && m.refInState == m.lastRef && m.refInState.Name != "" {
		neverActive := m.failed && !m.wasActive[m.refInState]
		require.Equal(m.t, neverActive, slices.Contains(record.Orphaned, m.refInState), "orphaned")
		require.Equal(m.t, !neverActive && !m.retained, slices.Contains(record.Retired, m.refInState), "retired")
	}
}

func TestDecisionsMatchModelUnderRandomEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &stackModel{
			t: t, config: generationSpec{input: "a", scope: "zone-a"}, now: parseTime(t, "2027-01-01T00:00"),
			enabled: true, wasActive: map[Ref]bool{}, usedNonces: map[string]bool{},
		}
		for range rapid.IntRange(1, 60).Draw(t, "updates") {
			m.applyRandomEvent()
			m.runUpdate()
		}
	})
}

func TestUpgradeFromFormat1DoesNotRotateForIDToken(t *testing.T) {
	active := Generation{Name: "web-1"}
	in := DecisionInput{
		Stored: &Record{Current: active}, NameInState: "web-1", Desired: Generation{Token: "a"}, TokenIsID: true,
	}
	upgraded := DecideRotation(in)
	require.False(t, upgraded.HasNewName)
	in.Stored, in.Desired.Token = &upgraded.Record, "b"
	require.True(t, DecideRotation(in).HasNewName, "a different ID causes a rotation")
	in.Stored, in.TokenIsID = &Record{Current: active}, false
	require.True(t, DecideRotation(in).HasNewName, "a token that is not an ID causes a rotation")
}

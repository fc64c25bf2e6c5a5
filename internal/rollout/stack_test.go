package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/capacity"
	"github.com/poolshift/poolshift/internal/drain/plan"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rollout"
	"github.com/poolshift/poolshift/internal/rollout/fake"
)

var poolAutoscaling = &container.NodePoolAutoscaling{Enabled: true, MinNodeCount: 2, MaxNodeCount: 5}

// testStack simulates Pulumi and the gke component: it stores state, and calls the steps in the engine's order.
type testStack struct {
	env  *testEnv
	name string
	// tokens is the config. It maps each pool's key to its rotation.token.
	tokens   map[string]string
	settings plan.Settings
	state    map[string]*poolState
	// runCount is also the nonce of the names that the current run generates.
	runCount int
}

// poolState is Pulumi's state for one pool key.
type poolState struct {
	record *generation.Record
	// pool is the generation in the state, and pendingDeletes are the replaced ones that have not been deleted yet.
	pool           string
	pendingDeletes []string
	// lastCreated is the last generation that was in the state. Unlike pool, it is kept after the delete.
	lastCreated string
	readyMarker *readyMarker
}

type readyMarker struct {
	pool           string
	deletedOrphans []string
	settings       plan.Settings
}

// createStack deploys a stack with one pool for each of keys, and names it after the first.
func (e *testEnv) createStack(keys ...string) *testStack {
	e.t.Helper()
	stack := &testStack{
		env: e, name: keys[0], tokens: map[string]string{}, state: map[string]*poolState{},
		settings: plan.DefaultSettings,
	}
	stack.settings.Timeout.Duration = 2 * time.Minute
	stack.settings.StartTimeout = &metav1.Duration{Duration: 30 * time.Second}
	stack.settings.Soak = &metav1.Duration{Duration: 15 * time.Second}
	for _, key := range keys {
		stack.tokens[key] = "first"
	}
	require.NoError(e.t, stack.runUpdate(faults{}))
	return stack
}

// faults are injected into one run.
type faults struct {
	stockout, deleteFails bool
	// podFailure applies to each pool that the run creates.
	podFailure fake.PodFailure
	// These are the numbers of the calls at which the run is killed, a response is dropped, and a control plane outage
	// starts. 0 means never.
	killAtCall, dropResponseAtCall, outageAtCall int
	// killWhen, if it is set, kills the run at the first call before which it returns true.
	killWhen func() bool
	// tokenLifetime, if it is set, is how long the run's credentials are valid.
	tokenLifetime time.Duration
	// onCall, if it is set, is called before each call.
	onCall func(callNumber int)
}

// stackRun is one `pulumi up`.
type stackRun struct {
	stack  *testStack
	faults faults
	client *fake.Client
	shared *rollout.Run
	// pools holds, by key, the pools that the program has declared so far.
	pools  map[string]*rollout.Pool
	cancel context.CancelFunc
}

// startRun returns a run, which the caller must close, and a context that ends when the run is killed.
func (s *testStack) startRun(injected faults) (context.Context, *stackRun) {
	s.env.log.Infof("--- %s: starting a run with tokens %v and faults %+v", s.name, s.tokens, injected)
	ctx, cancel := context.WithCancel(s.env.t.Context())
	s.runCount++
	client := fake.NewClient(s.env.cluster)
	if injected.tokenLifetime > 0 {
		client.TokenExpiry = time.Now().Add(injected.tokenLifetime)
	}
	client.OnCall = func(callNumber int) {
		meetsKillCondition := injected.killWhen != nil && injected.killWhen()
		switch {
		case callNumber == injected.killAtCall || meetsKillCondition:
			client.Kill()
			cancel()
		case callNumber == injected.dropResponseAtCall:
			client.DropResponse()
		case callNumber == injected.outageAtCall:
			s.env.cluster.StartOutage(5 * time.Minute)
		}
		if injected.onCall != nil {
			injected.onCall(callNumber)
		}
	}
	return ctx, &stackRun{
		stack: s, faults: injected, client: client, shared: rollout.NewRun(fmt.Sprint(s.name, s.runCount)),
		pools: map[string]*rollout.Pool{}, cancel: cancel,
	}
}

// runUpdate simulates `pulumi up`.
func (s *testStack) runUpdate(injected faults) (err error) {
	ctx, run := s.startRun(injected)
	defer func() {
		run.Close()
		s.env.log.Infof("--- %s: the run returned %v", s.name, err)
	}()
	for _, key := range slices.Sorted(maps.Keys(s.tokens)) {
		if err := run.registerPool(ctx, key); err != nil {
			return err
		}
	}
	removedSettings, err := run.deleteReadyMarkers(ctx)
	if err != nil {
		return err
	}
	if err := run.deletePools(ctx, removedSettings); err != nil {
		return err
	}
	return run.deleteRecords(ctx)
}

func (s *testStack) isDeclared(key string) bool {
	_, declared := s.tokens[key]
	return declared
}

var keptPoolWarning = regexp.MustCompile(`warning: pool (\S+) is not in Pulumi's state but is healthy`)

// deleteKeptPools simulates the user's reaction to keptPoolWarning: `kubectl poolshift move` from each pool that it
// names to one of the stack's pools, and then a delete outside Pulumi.
func (s *testStack) deleteKeptPools() error {
	ctx, run := s.startRun(faults{})
	defer run.Close()
	target := s.state[slices.Min(slices.Collect(maps.Keys(s.tokens)))].pool
	for _, match := range keptPoolWarning.FindAllStringSubmatch(s.env.log.String(), -1) {
		pool := match[1]
		if capacity.FindPool(s.env.cluster.ListPools(), pool) == nil {
			continue
		}
		if err := run.newStep().MovePods(ctx, pool, target, s.settings); err != nil {
			return err
		}
		if err := run.client.GKE().DeletePool(ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

func (r *stackRun) Close() {
	r.shared.Close()
	r.cancel()
}

func (r *stackRun) newStep() rollout.Step {
	intent := rollout.Intent{Declared: true}
	for _, pool := range r.pools {
		intent.Pools = append(intent.Pools, *pool)
	}
	return rollout.Step{Run: r.shared, Intent: intent, Cloud: r.client.GKE(), Log: r.stack.env.log}
}

// failIfKilled returns a step's result, unless the run was killed before it could store that result.
func (r *stackRun) failIfKilled(result error) error {
	if r.client.IsKilled() {
		return fake.ErrKilled
	}
	return result
}

func listRefNames(refs []generation.Ref) (names []string) {
	for _, ref := range refs {
		names = append(names, ref.Name)
	}
	return names
}

// registerPool updates the record of key, creates a generation if one is needed, and writes the ready marker.
func (r *stackRun) registerPool(ctx context.Context, key string) error {
	stack := r.stack
	if stack.state[key] == nil {
		stack.state[key] = &poolState{}
	}
	state := stack.state[key]
	hasNewName, err := r.updateRecord(ctx, key)
	if err != nil {
		return err
	}
	pool := &rollout.Pool{
		Name: state.record.Current.Name, IsNew: hasNewName, Stored: state.pool,
		Retired: listRefNames(state.record.Retired), Orphaned: listRefNames(state.record.Orphaned),
		Autoscaling: poolAutoscaling, Drain: stack.settings,
	}
	if state.readyMarker != nil {
		pool.HasReadyMarker, pool.DeletedOrphans = true, state.readyMarker.deletedOrphans
	}
	r.pools[key] = pool
	if hasNewName {
		if err := r.failIfKilled(r.createPool(ctx, *pool)); err != nil {
			return err
		}
		if state.pool != "" {
			state.pendingDeletes = append(state.pendingDeletes, state.pool)
		}
		state.pool, state.lastCreated = pool.Name, pool.Name
	}
	pool.Registered = true
	if rollout.NeedsFollowUp(*pool) {
		if err := r.failIfKilled(r.newStep().FollowUp(ctx, *pool)); err != nil {
			return err
		}
	}
	state.readyMarker = &readyMarker{pool: pool.Name, deletedOrphans: pool.Orphaned, settings: stack.settings}
	return nil
}

func (r *stackRun) updateRecord(ctx context.Context, key string) (hasNewName bool, err error) {
	state := r.stack.state[key]
	situation := generation.DecisionInput{
		Stored: state.record, NameInState: state.pool,
		Desired: generation.Generation{Key: key, Hash: "abcdef", Token: r.stack.tokens[key]},
	}
	isActive := state.readyMarker != nil && state.readyMarker.pool == state.pool
	if state.pool != "" && !isActive {
		pool, err := r.client.GKE().GetNodePool(ctx, state.pool)
		if err != nil {
			return false, err
		}
		situation.Inspection.Failed = pool == nil || pool.Status == "STOPPING"
	}
	decision := generation.DecideRotation(situation)
	state.record = &decision.Record
	if decision.HasNewName {
		state.record = new(decision.BuildRecord(fmt.Sprintf("%06d", r.stack.runCount)))
	}
	return decision.HasNewName, nil
}

func (r *stackRun) createPool(ctx context.Context, pool rollout.Pool) error {
	gke, env := r.client.GKE(), r.stack.env
	desired := &container.NodePool{
		Name: pool.Name, InitialNodeCount: 2, Autoscaling: poolAutoscaling,
		Config:            &container.NodeConfig{MachineType: "e2-standard-4"},
		MaxPodsConstraint: &container.MaxPodsConstraint{MaxPodsPerNode: int64(env.podsPerNode)},
	}
	cluster, err := gke.GetCluster(ctx)
	if err != nil {
		return err
	}
	planned, err := rollout.PlanPool(ctx, gke, cluster, pool, desired)
	if err != nil {
		return err
	}
	if err := r.newStep().BeforeCreate(ctx, pool, planned); err != nil {
		return err
	}
	env.cluster.SetPodFailure(pool.Name, r.faults.podFailure)
	return gke.CreatePool(ctx, *desired, r.faults.stockout)
}

// deleteReadyMarkers deletes the markers of the keys that were removed from the config, and returns their settings by
// pool name.
func (r *stackRun) deleteReadyMarkers(ctx context.Context) (map[string]*plan.Settings, error) {
	settings := map[string]*plan.Settings{}
	for key, state := range r.stack.state {
		marker := state.readyMarker
		if r.stack.isDeclared(key) || marker == nil {
			continue
		}
		settings[marker.pool] = &marker.settings
		deletion := rollout.Deletion{Pool: marker.pool, Drain: &marker.settings}
		if err := r.failIfKilled(r.newStep().BeforeMarkerDelete(ctx, deletion)); err != nil {
			return nil, err
		}
		state.readyMarker = nil
	}
	return settings, nil
}

// deletePools deletes the replaced and the removed pools concurrently.
func (r *stackRun) deletePools(ctx context.Context, removedSettings map[string]*plan.Settings) error {
	var names []string
	for key, state := range r.stack.state {
		names = append(names, state.pendingDeletes...)
		if !r.stack.isDeclared(key) && state.pool != "" {
			names = append(names, state.pool)
		}
	}
	errs := make([]error, len(names))
	var deletes sync.WaitGroup
	for i, name := range names {
		deletes.Go(func() {
			errs[i] = r.failIfKilled(r.deletePool(ctx, rollout.Deletion{Pool: name, Drain: removedSettings[name]}))
		})
	}
	deletes.Wait()
	isDeleted := func(name string) bool {
		i := slices.Index(names, name)
		return i >= 0 && errs[i] == nil
	}
	for _, state := range r.stack.state {
		state.pendingDeletes = slices.DeleteFunc(state.pendingDeletes, isDeleted)
		if isDeleted(state.pool) {
			state.pool = ""
		}
	}
	return errors.Join(errs...)
}

var errDeleteDenied = errors.New("permission to delete the pool is denied")

func (r *stackRun) deletePool(ctx context.Context, deletion rollout.Deletion) error {
	if err := r.newStep().BeforeDelete(ctx, deletion); err != nil {
		return err
	}
	if r.faults.deleteFails {
		return errDeleteDenied
	}
	return r.client.GKE().DeletePool(ctx, deletion.Pool)
}

// deleteRecords deletes the records of the removed keys. Like the gke component, it passes a record's orphans as
// orphaned, and its current generation as not orphaned unless that has been in the state.
func (r *stackRun) deleteRecords(ctx context.Context) error {
	for key, state := range r.stack.state {
		if r.stack.isDeclared(key) {
			continue
		}
		names, current := listRefNames(state.record.Orphaned), state.record.Current.Name
		if current != state.lastCreated {
			names = append(names, current)
		}
		for _, name := range names {
			if err := r.failIfKilled(r.newStep().CleanUpOrphan(ctx, name, name != current)); err != nil {
				return err
			}
		}
		delete(r.stack.state, key)
	}
	return nil
}

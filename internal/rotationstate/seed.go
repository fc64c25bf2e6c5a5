package rotationstate

import (
	"crypto/rand"
	"errors"
	"strconv"
	"sync"

	"github.com/pulumi/pulumi-random/sdk/v4/go/random"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine"
	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/engine/priorstate"
)

// SeedType is the type token of a Seed's resource.
const SeedType = "random:index/randomId:RandomId"

// revisionKeeper is the key of the seed's only keeper, which counts the runs that have generated a name. It is a stored
// format.
const revisionKeeper = "draws"

const seedByteLength = 16

// Seed is the RandomId from which nonces are derived. It is replaced in each run that generates a name. The pools of a
// cluster share one, because the engine calls providers for one resource at a time and a seed per pool would slow a
// preview by a fifth. Nothing depends on it in state, so a run may target the other resources without it.
type Seed struct {
	ctx *pulumi.Context
	// storedHex and storedRevision are the value and the keeper of the resource in state.
	storedHex      string
	storedRevision int
	// decisions holds, for each rotation, whether it generates a name.
	decisions []pulumi.AnyOutput
	provider  *random.Provider
	// resource is set before registered is done, unless its registration fails.
	resource   *random.RandomId
	registered sync.WaitGroup
}

// RegisterWithSeed calls registerRotations with a new Seed, and then registers the seed under parent if any rotation
// uses it. prior is the stored state of parent.
func RegisterWithSeed(
	ctx *pulumi.Context, name string, parent pulumi.Resource, prior *priorstate.ComponentState,
	registerRotations func(*Seed) error,
) error {
	s := &Seed{ctx: ctx}
	for _, stored := range prior.ListByType(SeedType) {
		if stored.Parent != prior.Resources()[0].URN {
			continue
		}
		if err := s.decodeStored(stored); err != nil {
			return err
		}
	}
	s.registered.Add(1)
	defer s.registered.Done()
	if err := registerRotations(s); err != nil || len(s.decisions) == 0 {
		return err
	}
	return s.registerResource(name, parent)
}

func (s *Seed) decodeStored(stored priorstate.Resource) error {
	type seedInputs struct {
		Keepers map[string]string `json:"keepers"`
	}
	type seedOutputs struct {
		Hex string `json:"hex"`
	}
	storedInputs, inputsErr := stored.DecodeInputs[seedInputs]()
	storedOutputs, outputsErr := stored.DecodeOutputs[seedOutputs]()
	s.storedHex = storedOutputs.Hex
	s.storedRevision, _ = strconv.Atoi(storedInputs.Keepers[revisionKeeper]) // computeRevision wrote it.
	return errors.Join(inputsErr, outputsErr)
}

// addDecision adds one rotation's decision. It also registers the provider, so that the engine starts that while the
// program registers the other rotations.
func (s *Seed) addDecision(hasNewName pulumi.AnyOutput) (err error) {
	s.decisions = append(s.decisions, hasNewName)
	// The provider is explicit, because a stack may have disabled all default providers.
	s.provider, err = engine.GetSingleton(s.ctx, func() (*random.Provider, error) {
		return random.NewProvider(s.ctx, "poolshift", nil)
	})
	return err
}

func (s *Seed) registerResource(name string, parent pulumi.Resource) (err error) {
	revision := outputs.ComputeAfterRegistration(s.ctx, parent, s.computeRevision)
	args := &random.RandomIdArgs{
		ByteLength: pulumi.Int(seedByteLength),
		Keepers:    pulumi.StringMap{revisionKeeper: outputs.ConvertOutput[string, pulumi.StringOutput](revision)},
	}
	s.resource, err = random.NewRandomId(s.ctx, name, args, pulumi.Parent(parent), pulumi.Provider(s.provider),
		// Otherwise old seeds would accumulate in state while creates fail, because a failed run deletes nothing.
		pulumi.DeleteBeforeReplace(true),
		// If a protected resource would be replaced, the error must name that resource and not the seed.
		pulumi.Protect(false))
	return err
}

// computeRevision returns the keeper's value: the stored revision, plus one if any rotation generates a name.
func (s *Seed) computeRevision() (pulumi.Input, error) {
	revision, await := s.storedRevision, &outputs.Awaiter{Context: s.ctx}
	for _, hasNewName := range s.decisions {
		if await.Get[bool](hasNewName) {
			revision = s.storedRevision + 1
		}
	}
	if await.Unknown && s.ctx.DryRun() {
		return outputs.NewUnknown(), await.Err
	}
	return pulumi.String(strconv.Itoa(revision)), await.Err
}

// awaitNewValue returns a random value that no earlier run has used. It blocks until every rotation has decided.
func (s *Seed) awaitNewValue() (string, error) {
	s.registered.Wait()
	if s.resource == nil {
		return "", errors.New("cannot generate a name: the program failed before it registered the random seed")
	}
	hex, err := outputs.Await[string](s.ctx, s.resource.Hex)
	if hex.Value == "" || hex.Value == s.storedHex {
		// The run does not target the seed, or mocks return no outputs for it.
		return rand.Text(), err
	}
	return hex.Value, err
}

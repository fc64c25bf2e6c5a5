// Package engine gives the components the parts of Pulumi's engine protocol that the Go SDK does not expose: hooks
// that receive a resource's options, provider settings and invokes during deletes, state queries, and cleanup at the
// end of a run. Under Pulumi's mocks the same functions use a backend that has no state and calls no hooks.
//
// The subpackages build on it or stand beside it: priorstate decodes stored resources, outputs awaits outputs, and
// secrets marks properties as secret.
package engine

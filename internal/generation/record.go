// Package generation decides when a resource gets a new name, from its inputs, its schedule and the stored record.
// Its functions are pure.
package generation

import (
	"slices"
	"time"
)

// Ref identifies one generation's resource.
type Ref struct {
	Scope string `json:"scope,omitempty"`
	Name  string `json:"name"`
}

// Generation is a generated name, with the inputs, token and schedule that it was generated for.
type Generation struct {
	Scope   string            `json:"scope,omitempty"`
	Name    string            `json:"name"`
	Key     string            `json:"key"`
	Hash    string            `json:"hash"`
	Summary map[string]string `json:"inputs,omitempty"`
	// MayBeSecret is true if any value in Summary may be a secret. Rotation reasons then omit the values.
	MayBeSecret bool `json:"concealed,omitempty"`
	// Token is the digest of the last rotation token that was set.
	Token    string `json:"token,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	// Due is the scheduled time of the next rotation. It never decreases while Schedule is unchanged, so a system
	// clock that is set back cannot cause two rotations for one scheduled time.
	Due time.Time `json:"due,omitzero"`
}

// Ref identifies the generation.
func (g Generation) Ref() Ref { return Ref{g.Scope, g.Name} }

// Record is a rotation's state in Pulumi. It is a stored format: add JSON fields, and never change existing ones.
type Record struct {
	Current Generation `json:"current"`
	// Previous is the generation that was active when the name of Current was generated. The record is saved before
	// the resource is created, so Previous is still active if the create fails.
	Previous *Generation `json:"previous,omitempty"`
	// Retired lists generations that were created and then replaced. Pulumi deletes them, possibly in a later update,
	// unless they are removed from the state first.
	Retired []Ref `json:"retired,omitempty"`
	// Orphaned lists generations that never became active. A failed create may have left their resources outside
	// the state.
	Orphaned []Ref `json:"abandoned,omitempty"`
	// NameCount counts the generated names. It is zero in a record from a release that did not count them.
	NameCount int `json:"draws,omitempty"`
	// ShrinkCount counts the updates that started to shrink the resource in place. The record is saved before the shrink
	// starts, so a later update can tell from the count that it may have to clean up.
	ShrinkCount int `json:"shrinks,omitempty"`
}

// maxRefCount is the maximum length of each list in a Record.
const maxRefCount = 20

// appendRef returns a copy of refs with ref appended, without the oldest entries beyond maxRefCount.
func appendRef(refs []Ref, ref Ref) []Ref {
	refs = append(slices.Clone(refs), ref)
	return refs[max(0, len(refs)-maxRefCount):]
}

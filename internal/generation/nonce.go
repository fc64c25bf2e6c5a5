package generation

import "fmt"

// deriveNonceFromStoredSeed returns the next name's nonce without a new seed, so that a preview can show the name. The
// result is empty if there is no stored seed, or if an existing name may already have that nonce.
func (in DecisionInput) deriveNonceFromStoredSeed() string {
	// A state that lacks a previously active resource may be a restored backup. The nonce from its seed would then
	// repeat the name of the resource that is active now.
	if in.Stored == nil || in.Seed == "" || in.ListReleased() != nil {
		return ""
	}
	return in.DeriveNonce(in.Seed)
}

// DeriveNonce derives the next name's nonce from a random seed, which several records may share. Each value of the
// record's name count is stored once, before its name is used, so no killed or targeted update can repeat a nonce.
func (in DecisionInput) DeriveNonce(seed string) string {
	var last Record
	if in.Stored != nil {
		last = *in.Stored
	}
	return ComputeDigest(fmt.Sprintln(seed, in.Desired.Key, last.Current.Name, last.NameCount))[:nonceLength]
}

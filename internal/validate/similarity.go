package validate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// IsSimilarName reports whether one name could be a typo of the other: their edit distance, ignoring case, is at most
// 2. Two transposed letters count as two edits.
func IsSimilarName(a, b string) bool {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= 2
}

// FindNearestName returns the candidate with the smallest edit distance to word, ignoring case, and whether word is
// likely to be a typo of it. candidates must not be empty.
func FindNearestName(word string, candidates []string) (nearest string, isTypo bool) {
	word = strings.ToLower(word[:min(len(word), 64)])
	computeDistance := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		if strings.HasPrefix(candidate, word) || strings.HasSuffix(candidate, word) {
			return 1
		}
		return levenshtein.ComputeDistance(word, candidate)
	}
	nearest = slices.MinFunc(candidates, func(a, b string) int { return computeDistance(a) - computeDistance(b) })
	return nearest, computeDistance(nearest) <= max(2, len(word)/3)
}

// AddUnknownKey records that key is not one of knownKeys. The message suggests a similar key, or else gives advice.
func (p *Problems) AddUnknownKey(path, key string, knownKeys []string, advice string) {
	if nearest, isTypo := FindNearestName(key, knownKeys); isTypo {
		advice = fmt.Sprintf("did you mean %q?", nearest)
	}
	p.Addf(path, "unknown key; %s", MarkPublic(advice))
}

package generation

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/poolshift/poolshift/internal/validate"
)

const (
	hashLength  = 6
	nonceLength = 6
	// SuffixLength is the length of the suffix "-<hash>-<nonce>" that follows the key in a name.
	SuffixLength = 1 + hashLength + 1 + nonceLength
)

// HashInputs hashes inputs, which maps paths to plain values. It skips zero values, and ignores order and
// duplicates in string slices. The hash is stored in state and in names: changing it would rotate every pool and VM.
func HashInputs(inputs map[string]any) string {
	leaves := map[string]string{}
	for path, value := range inputs {
		collectLeaves(path, reflect.ValueOf(value), false, leaves)
	}
	hash := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(leaves)) {
		_, _ = fmt.Fprintf(hash, "%d:%s%d:%s", len(path), path, len(leaves[path]), leaves[path])
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// collectLeaves adds the scalars in value to leaves, by path. A zero value is added only if explicit is true, which it
// is for a pointer's target, a map entry and a slice element.
func collectLeaves(path string, value reflect.Value, explicit bool, leaves map[string]string) {
	switch value.Kind() {
	case reflect.Invalid:
	case reflect.Interface:
		collectLeaves(path, value.Elem(), explicit, leaves)
	case reflect.Pointer:
		collectLeaves(path, value.Elem(), true, leaves)
	case reflect.Map:
		for key, entry := range value.Seq2() {
			collectLeaves(validate.JoinPath(path, key.String()), entry, true, leaves)
		}
	case reflect.Struct:
		for field, child := range value.Fields() {
			if field.IsExported() {
				collectLeaves(validate.JoinPath(path, cmp.Or(field.Tag.Get("pulumi"), field.Name)), child, false, leaves)
			}
		}
	case reflect.Slice:
		var quoted []string
		for i, item := range value.Seq2() {
			if item.Kind() == reflect.String {
				quoted = append(quoted, strconv.QuoteToASCII(item.String()))
			} else {
				collectLeaves(validate.JoinIndex(path, int(i.Int())), item, true, leaves)
			}
		}
		if slices.Sort(quoted); quoted != nil {
			leaves[path] = "[" + strings.Join(slices.Compact(quoted), ", ") + "]"
		}
	default:
		if explicit || !value.IsZero() {
			leaves[path] = fmt.Sprint(value.Interface())
		}
	}
}

// SummarizeInput adds the leaves of value to summary, in the form that is stored and shown in rotation reasons.
// It replaces a secret with a placeholder, and long or multi-line text with a digest.
func SummarizeInput(path string, value any, secret bool, summary map[string]string) {
	leaves := map[string]string{}
	collectLeaves(path, reflect.ValueOf(value), false, leaves)
	for leaf, text := range leaves {
		switch {
		case secret:
			summary[path] = "[secret]"
		case len(text) > 120 || strings.ContainsAny(text, "\r\n"):
			summary[leaf] = "text " + ComputeDigest(text)[:8]
		default:
			summary[leaf] = text
		}
	}
}

// ComputeDigest returns the hexadecimal SHA-256 of text, to store instead of text.
func ComputeDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

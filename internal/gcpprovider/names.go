package gcpprovider

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

var invalidNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// FormatStackScopedName returns a valid resource name of at most maxLength characters that is specific to this stack:
// parts and the stack's name, truncated to fit, and a hash. Resources ignore changes to such a name, so that renaming a
// stack replaces nothing.
func FormatStackScopedName(ctx *pulumi.Context, maxLength int, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", ctx.Project(), ctx.Stack(), parts))
	suffix := fmt.Sprintf("-%x", sum[:3])
	prefix := invalidNameCharacters.ReplaceAllString(strings.ToLower(strings.Join(parts, "-")+"-"+ctx.Stack()), "-")
	prefix = strings.TrimLeft(prefix, "-0123456789")
	return strings.TrimRight(prefix[:min(len(prefix), maxLength-len(suffix))], "-") + suffix
}

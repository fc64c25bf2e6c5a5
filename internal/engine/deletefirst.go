package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const autonamingKey = "pulumi:autonaming"

// FormatDeleteFirstCause explains why the engine deletes a resource of type typeToken before creating its replacement
// despite DeleteBeforeReplace(false), and how to fix that. The result starts with a capital letter and has no final
// period.
func FormatDeleteFirstCause(ctx *pulumi.Context, typeToken string) string {
	return cmp.Or(formatAutonamingCause(ctx, typeToken),
		"Either a "+formatTransformCause(typeToken)+", or an input comes from a resource that is itself being "+
			"deleted first (set DeleteBeforeReplace(false) on that resource, or pass a plain value)")
}

func formatTransformCause(typeToken string) string {
	return "transform has dropped DeleteBeforeReplace(false), as a Go transform does whenever it returns its options " +
		"(return nil for " + typeToken + ")"
}

// autonamingRule is one level of the pulumi:autonaming config: the stack, a provider or a resource type.
type autonamingRule struct {
	Mode, Pattern        string
	Providers, Resources map[string]autonamingRule
}

// randomExpression matches the pattern expressions that the engine treats as making every name unique.
var randomExpression = regexp.MustCompile(`\$\{((hex|alphanum|string|num)\(\d+\)|uuid)\}`)

// formatAutonamingCause returns "" unless the config makes the engine delete resources of type typeToken first. The
// engine does so under any rule without a random expression, even for a resource with an explicit name.
func formatAutonamingCause(ctx *pulumi.Context, typeToken string) string {
	var stackRule autonamingRule
	encoded, _ := ctx.GetConfig(autonamingKey)
	_ = json.Unmarshal([]byte(encoded), &stackRule) // The CLI has already rejected an invalid value.
	pkg, _, _ := strings.Cut(typeToken, ":")
	rule, providerRule := stackRule, stackRule.Providers[pkg]
	for _, override := range []autonamingRule{providerRule, providerRule.Resources[typeToken]} {
		if override.Mode != "" || override.Pattern != "" {
			rule = override
		}
	}

	var setting string
	switch {
	case rule.Mode == "verbatim" || rule.Mode == "disabled":
		setting = "the mode " + rule.Mode
	case rule.Pattern != "" && !randomExpression.MatchString(rule.Pattern):
		setting = "a pattern with no random part"
	default:
		return ""
	}
	return fmt.Sprintf("Config key %[1]s has %[2]s, which makes Pulumi delete before it creates; exempt this type "+
		"with `pulumi config set --path '%[1]s.providers.%[3]s.resources[%[4]q].mode' default`",
		autonamingKey, setting, pkg, typeToken)
}

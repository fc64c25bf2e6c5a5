package engine_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/engine"
)

func TestDeleteFirstCauseFollowsMostSpecificAutonamingRule(t *testing.T) {
	const (
		typeToken = "gcp:container/nodePool:NodePool"
		transform = "a transform has dropped DeleteBeforeReplace(false)"
	)
	for _, test := range []struct{ name, autonaming, expected string }{
		{"unset", ``, transform},
		{"default mode", `{"mode": "default"}`, transform},
		{"hex pattern", `{"pattern": "${name}-${hex(4)}"}`, transform},
		{"uuid pattern", `{"pattern": "${uuid}"}`, transform},
		{"verbatim mode", `{"mode": "verbatim"}`, "pulumi:autonaming has the mode verbatim"},
		{"disabled mode", `{"mode": "disabled"}`, "pulumi:autonaming has the mode disabled"},
		{"fixed pattern", `{"pattern": "${stack}-${name}"}`, "pulumi:autonaming has a pattern with no random part"},
		{"other provider", `{"providers": {"aws": {"mode": "verbatim"}}}`, transform},
		{"same provider", `{"providers": {"gcp": {"mode": "verbatim"}}}`, "the mode verbatim"},
		{"provider overrides stack", `{"mode": "verbatim", "providers": {"gcp": {"mode": "default"}}}`, transform},
		{
			"other type",
			`{"mode": "verbatim", "providers": {"gcp": {"resources": {"gcp:a/b:C": {"mode": "default"}}}}}`,
			"the mode verbatim",
		},
		{
			"type overrides stack",
			`{"mode": "verbatim", "providers": {"gcp": {"resources": {"` + typeToken + `": {"mode": "default"}}}}}`,
			transform,
		},
		{
			"type overrides provider",
			`{"providers": {"gcp": {"mode": "default", "resources": {"` + typeToken + `": {"mode": "disabled"}}}}}`,
			"the mode disabled",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			config := map[string]string{"pulumi:autonaming": test.autonaming}
			ctx, err := pulumi.NewContext(t.Context(), pulumi.RunInfo{Config: config})
			require.NoError(t, err)
			assert.Contains(t, engine.FormatDeleteFirstCause(ctx, typeToken), test.expected)
		})
	}
}

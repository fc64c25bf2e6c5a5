package engine_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/engine"
)

type recordingLog struct {
	pulumi.Log
	messages []string
}

func (l *recordingLog) Error(message string, _ *pulumi.LogArgs) error {
	l.messages = append(l.messages, message)
	return nil
}

func TestProgramErrorIsLoggedWithoutSDKWrapping(t *testing.T) {
	const (
		heading = "an unhandled error occurred: program failed: \n"
		aborted = "rpc error: code = Unknown desc = resource monitor shut down while waiting on step's done channel"
	)
	for _, test := range []struct {
		name, message string
		expected      []string
	}{
		{"returned error", heading + "invalid input:\n  - a\n  - b", []string{"invalid input:\n  - a\n  - b"}},
		{
			"input error",
			heading + `waiting for RPCs: marshaling properties: awaiting input property "name": cause`,
			[]string{"cause"},
		},
		{"aborted call", heading + "waiting for RPCs: " + aborted, nil},
		{"returned error joined with aborted call", heading + "cause\n" + aborted, []string{"cause"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			log := &recordingLog{}
			ctx := &pulumi.Context{Log: log}
			engine.FilterErrorLog(ctx)
			require.NoError(t, ctx.Log.Error(test.message, nil))
			assert.Equal(t, test.expected, log.messages)
		})
	}
}

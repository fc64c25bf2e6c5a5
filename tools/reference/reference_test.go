package reference_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/tools/reference"
)

var update = flag.Bool("update", false, "write the generated files")

func TestGeneratedFilesAreCurrent(t *testing.T) {
	options, err := reference.LoadOptions("../..")
	require.NoError(t, err)
	schema, err := reference.RenderSchema(options)
	require.NoError(t, err)
	for _, test := range []struct {
		path     string
		expected []byte
	}{
		{"stack.schema.json", schema},
		{"docs/reference.md", reference.RenderMarkdown(options)},
	} {
		t.Run(test.path, func(t *testing.T) {
			path := filepath.Join("../..", test.path)
			if *update {
				require.NoError(t, os.WriteFile(path, test.expected, 0o600))
			}
			actual, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(test.expected, actual), "%s is stale: run `make generate`", test.path)
		})
	}
}

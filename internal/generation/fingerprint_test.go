package generation

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFingerprintIsStableAndIgnoresZeroValuesAndOrder(t *testing.T) {
	base := map[string]any{"machineType": "e2-standard-4", "scopes": []string{"a", "b"}}
	assert.Equal(t, "a3b235c46eac39454d88a983a26886c38f0a92f0af111d9a27cad587b5834929", HashInputs(base),
		"the hash is a stored format")
	assert.Equal(t, HashInputs(base), HashInputs(map[string]any{
		"machineType": "e2-standard-4", "scopes": []string{"b", "a", "b"},
		"added": "", "count": 0, "on": false, "list": []string{}, "map": map[string]string{},
		"unset": (*bool)(nil), "nil": nil,
	}), "zero values and order do not affect the hash")
}

func TestFingerprintDiffersForDifferentInputs(t *testing.T) {
	indexByHash := map[string]int{}
	for i, inputs := range []map[string]any{
		{}, {"a": "b"}, {"ab": "1"}, {"a": "b1"}, {"a": new(false)},
		{"a": []string{"b", "c"}}, {"a": []string{"b, c"}}, {"a": map[string]string{"b": ""}},
		{"a": struct{ B int }{1}}, {"a": []struct{ B int }{{1}, {2}}}, {"a": []struct{ B int }{{2}, {1}}},
	} {
		assert.NotContains(t, indexByHash, HashInputs(inputs), "%v", inputs)
		indexByHash[HashInputs(inputs)] = i
	}
}

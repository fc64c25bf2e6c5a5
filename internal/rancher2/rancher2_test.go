package rancher2

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testdata/names.json lists the property names of each bound type in the schema of plugin 9.2.0, the earliest
// supported version. The bound properties are unchanged up to 12.1.1.
func TestPropertyNamesMatchPluginSchema(t *testing.T) {
	text, err := os.ReadFile("testdata/names.json")
	require.NoError(t, err)
	var namesByToken map[string][]string
	require.NoError(t, json.Unmarshal(text, &namesByToken))

	for _, test := range []struct {
		token      string
		boundTypes []any
	}{
		{ClusterToken + " inputs", []any{ClusterArgs{}, clusterArgs{}}},
		{CloudCredentialToken + " inputs", []any{CloudCredentialArgs{}, cloudCredentialArgs{}}},
		{
			ClusterRoleTemplateBindingToken + " inputs",
			[]any{ClusterRoleTemplateBindingArgs{}, clusterRoleTemplateBindingArgs{}},
		},
		{
			"rancher2:index/ClusterGkeConfigV2:ClusterGkeConfigV2",
			[]any{ClusterGkeConfigV2{}, ClusterGkeConfigV2Args{}},
		},
		{
			"rancher2:index/CloudCredentialGoogleCredentialConfig:CloudCredentialGoogleCredentialConfig",
			[]any{CloudCredentialGoogleCredentialConfig{}, CloudCredentialGoogleCredentialConfigArgs{}},
		},
	} {
		t.Run(test.token, func(t *testing.T) {
			for _, value := range test.boundTypes {
				for field := range reflect.TypeOf(value).Fields() {
					if name := field.Tag.Get("pulumi"); !field.Anonymous {
						assert.Contains(t, namesByToken[test.token], name)
						assert.Equal(t, strings.ToUpper(name[:1])+name[1:], field.Name, "the generated SDK's name")
					}
				}
			}
		})
	}
}

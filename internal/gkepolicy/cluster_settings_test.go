package gkepolicy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/poolshift/poolshift/internal/gkepolicy"
)

func TestSelectSentInputs(t *testing.T) {
	type block = map[string]any
	enabled, disabled := block{"enabled": true, "__defaults": []any{}}, block{"enabled": false}
	for _, test := range []struct {
		name                string
		oldInput, oldOutput any
		expectedSent        bool
	}{
		{"unchanged", enabled, block{"enabled": true, "computed": "value"}, false},
		{"added", nil, block{"enabled": true}, true},
		{"edited", disabled, block{"enabled": true}, true},
		{"drifted", enabled, disabled, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			sent := gkepolicy.SelectSentInputs(
				block{"config": test.oldInput}, block{"config": test.oldOutput}, block{"config": enabled})
			_, isSent := sent["config"]
			assert.Equal(t, test.expectedSent, isSent)
		})
	}
}

func TestListUpdateWarnings(t *testing.T) {
	type settings = gkepolicy.ClusterSettings
	for _, test := range []struct {
		expectedOption    string
		previous, desired settings
	}{
		{"authorizedNetworks", settings{AuthorizedNetworks: []string{"10.0.0.0/8"}}, settings{}},
		{"privateEndpoint", settings{}, settings{PrivateEndpoint: true}},
		{"secretsKmsKey", settings{SecretsKMSKey: new("key")}, settings{SecretsKMSKey: new("")}},
		{"binaryAuthorization", settings{}, settings{BinaryAuthorization: true}},
		{"version", settings{MinVersion: "1.33"}, settings{MinVersion: "1.34"}},
		{"rbacSecurityGroup", settings{RBACSecurityGroup: new("a")}, settings{RBACSecurityGroup: new("b")}},
		{"addons.horizontalPodAutoscaling", settings{}, settings{HorizontalPodAutoscaling: new(false)}},
		{"addons.verticalPodAutoscaling", settings{}, settings{VerticalPodAutoscaling: new(false)}},
		{"addons.backup", settings{Backup: new(true)}, settings{Backup: new(false)}},
		{"addons.configConnector", settings{ConfigConnector: new(true)}, settings{ConfigConnector: new(false)}},
		{"cloudDns", settings{}, settings{DNSConfig: map[string]any{"clusterDns": "CLOUD_DNS"}}},
	} {
		t.Run(test.expectedOption, func(t *testing.T) {
			assertSingleWarning(t, test.expectedOption+": ", gkepolicy.ListUpdateWarnings(test.previous, test.desired))
			assert.Empty(t, gkepolicy.ListUpdateWarnings(test.desired, test.desired), "unchanged settings")
		})
	}
}

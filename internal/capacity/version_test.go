package capacity

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckVersionSkew(t *testing.T) {
	const currentControlPlane = "1.34.3-gke.100"
	for _, test := range []struct{ name, nodeVersion, desiredControlPlane, expectedError string }{
		{"no node version", "", "", ""},
		{"same minor version", "1.34", "", ""},
		{"two minor versions behind", "1.32.1-gke.5", "", ""},
		{"later minor version", "1.35", "", "is ahead"},
		{"later patch version", "1.34.9-gke.1", "", "is ahead"},
		{"matches the desired control plane", "1.35.2-gke.1", "1.35", ""},
		{"three minor versions behind", "1.31", "", "behind"},
		{"three minor versions behind the desired control plane", "1.32", "1.35", "behind"},
	} {
		t.Run(test.name, func(t *testing.T) {
			err := CheckVersionSkew(test.nodeVersion, currentControlPlane, test.desiredControlPlane)
			if test.expectedError == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.expectedError)
			}
		})
	}
}

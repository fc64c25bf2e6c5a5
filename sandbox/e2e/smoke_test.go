package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/testenv"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

func TestSmokeCommand(t *testing.T) {
	t.Parallel()
	smokeBinary := filepath.Join(t.TempDir(), "smoke")
	require.NoError(t, toolchain.BuildPackage(t.Context(), "..", "./cmd/smoke", smokeBinary))
	s := startStack(t, testenv.FormatStackFile())
	runSmoke := func(confirmation string) (string, error) {
		ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
		defer cancel()
		command := s.env.NewCommand(ctx, smokeBinary, "--project", testenv.DefaultProject, "--program", baseOptions.Binary)
		command.Stdin = strings.NewReader(confirmation + "\n")
		output, err := command.CombinedOutput()
		return string(output), err
	}
	output, err := runSmoke("y")
	require.Error(t, err)
	requireOutputContains(t, output, "This creates billable resources in project "+testenv.DefaultProject,
		"nothing has been created")
	assert.Empty(t, s.cloud.takeWrites())

	s.cloud.setFault(cloud.Stockout, true)
	output, err = runSmoke("yes")
	require.Error(t, err)
	requireOutputContains(t, output, "FAILS        The first update succeeds", "there is no cluster")
	assert.Empty(t, s.env.Cloud.Clusters(), output)
	s.cloud.discardWrites()

	s.cloud.setFault(cloud.Stockout, false)
	s.cloud.setFault(cloud.EagerScaleDown, true)
	output, err = runSmoke("yes")
	require.NoError(t, err, output)
	assert.Equal(t, 10, strings.Count(output, "\nholds "), output)
	assert.Empty(t, s.env.Cloud.Clusters())
	assert.Subset(t, s.cloud.takeLifecycleEvents(), []string{"delete network", "delete service-account", "delete vm"})
}

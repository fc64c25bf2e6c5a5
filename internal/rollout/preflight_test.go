package rollout_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/internal/kubestate"
)

func TestInvalidAnnotationRejectsCreate(t *testing.T) {
	for _, test := range []struct{ name, annotation, expectedError string }{
		{"move", kubestate.MoveAnnotation, "must be overlap, evict, wait or leave"},
		{"order", kubestate.OrderAnnotation, "must be an integer"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t)
				stack := env.createStack("web")
				env.deployApps(annotateApp(webApp, test.annotation, "first"))
				stack.tokens["web"] = "second"
				require.ErrorContains(t, stack.runUpdate(faults{}),
					test.annotation+` on Deployment default/web is "first", and `+test.expectedError)
				assert.Len(t, env.cluster.ListPools(), 1)
			})
		})
	}
}

func TestOwnPodOnOldPoolRejectsCreate(t *testing.T) {
	t.Setenv("HOSTNAME", "db-0")
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t)
		stack := env.createStack("web")
		env.deployApps(dbApp)
		stack.tokens["web"] = "second"
		require.ErrorContains(t, stack.runUpdate(faults{}), "this process seems to run in pod default/db-0")
		assert.Len(t, env.cluster.ListPools(), 1)
	})
}

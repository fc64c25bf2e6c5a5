package e2e

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

var manifestsDir = flag.String("manifests", "testdata/manifests",
	"the directory of manifests under which TestRotationUnderManifests rotates a pool")

func TestRotationUnderManifests(t *testing.T) {
	t.Parallel()
	dir, err := filepath.Abs(*manifestsDir)
	require.NoError(t, err)
	s := startStack(t, testenv.FormatAttachedStackFile(region, formatWebPool("a")))
	s.pulumi.runUp()
	s.kube.runKubectl("apply", "--server-side", "--recursive", "--filename", dir)
	s.kube.waitForWorkloadsReady()
	tracker := s.kube.startReadinessTracker()
	require.NotEmpty(t, tracker.Histories(), "%s has no workload", dir)
	s.cloud.discardWrites()

	s.setConfig(testenv.FormatAttachedStackFile(region, formatWebPool("b")))
	output := s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents(), output)
	s.kube.waitForWorkloadsReady()
	// The controllers' status and the tracker both lag behind the pods. Jobs and DaemonSets are skipped, because a Job
	// may have finished and the pool's size may differ.
	waitUntil(t, "every Deployment, StatefulSet and Service has its initial Ready count", func() bool {
		for name, history := range tracker.Histories() {
			kind, _, _ := strings.Cut(name, " ")
			hasFixedSize := slices.Contains([]string{"Deployment", "StatefulSet", "Service"}, kind)
			if hasFixedSize && history.Last().Ready < history[0].Ready {
				return false
			}
		}
		return true
	})
	require.NoError(t, tracker.Err())
	s.kube.assertNoLeftoverChanges()

	histories, table := tracker.Histories(), "Ready pods or endpoints:\nbefore lowest highest after\n"
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		history := histories[name]
		table += fmt.Sprintf("%6d %6d %7d %5d  %s\n", history[0].Ready, history.MinReady(), history.MaxReady(),
			history.Last().Ready, name)
	}
	t.Log(table)

	deployments, err := s.kube.getClient().AppsV1().Deployments("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.NotEmpty(t, deployments.Items)
	for _, deployment := range deployments.Items {
		name := "Deployment " + deployment.Namespace + "/" + deployment.Name
		rollingUpdate := deployment.Spec.Strategy.RollingUpdate
		hasVolumeClaim := slices.ContainsFunc(deployment.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil
		})
		if rollingUpdate != nil && rollingUpdate.MaxSurge.String() != "0" && !hasVolumeClaim {
			assert.Equal(t, histories[name][0].Ready, histories[name].MinReady(), "%s can surge, and loses no Ready pod", name)
		}
	}
}

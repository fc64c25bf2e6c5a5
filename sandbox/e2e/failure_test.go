package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
)

func TestStockoutKeepsOldPool(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name                string
		storesFailedCreates bool
	}{{"plugin 8.2", false}, {"plugin 8.11", true}} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := deployPools(t, formatWebPool("a"))
			healthyPool := s.cloud.requirePool("web").Name
			observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4})
			s.cloud.setFault(cloud.KeepFailedCreates, test.storesFailedCreates)
			s.cloud.setFault(cloud.Stockout, true)
			s.setPools(formatWebPool("b"))
			for _, flags := range [][]string{nil, nil, {"--refresh"}} {
				s.pulumi.requireError(slices.Concat(upArgs, flags), "ERROR")
				pools := s.cloud.listPools("web")
				require.Len(t, pools, 2, "earlier failed pools are deleted")
				assert.Equal(t, []string{healthyPool, "RUNNING", "ERROR"},
					[]string{pools[0].Name, pools[0].Status, pools[1].Status})
			}
			assert.Equal(t, test.storesFailedCreates, len(s.pulumi.listStoredPools()) > 1)
			assert.Zero(t, observer.Record().Scheduled["app"])

			s.cloud.setFault(cloud.Stockout, false)
			s.pulumi.runUp()
			assert.NotEqual(t, healthyPool, s.cloud.requirePool("web").Name)
			assertMinReadyPods(t, observer, map[string]int{"app": 4})
			s.requireNoChanges()

			// The edit is reverted, and a pool whose create failed is removed from the config.
			s.cloud.setFault(cloud.Stockout, true)
			s.setPools(formatWebPool("c") + ", never: {machineType: e2-standard-2}")
			s.pulumi.requireUpError("ERROR")
			s.cloud.setFault(cloud.Stockout, false)
			s.setPools(formatWebPool("b"))
			s.pulumi.runUp()
			s.cloud.requirePool("web")
			assert.Len(t, s.env.Cloud.Pools(), 1)
			assertMinReadyPods(t, observer, map[string]int{"app": 4})
			s.kube.assertNoLeftoverChanges()
		})
	}
}

func TestUpdateResumesAfterInterruptInEachPhase(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name       string
		stopUpdate func(*backgroundUpdate)
	}{{"kill", (*backgroundUpdate).killProcesses}, {"ctrl-c", (*backgroundUpdate).sendInterrupt}} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := deployPools(t, formatWebPool("start"))
			observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4, MaxUnavailable: "1"})
			setMaxUnavailable := func(pods int) {
				s.kube.runKubectl("patch", "pdb", "app", "-p", fmt.Sprintf(`{"spec":{"maxUnavailable":%d}}`, pods))
			}
			// The first Ctrl-C waits for the provider's call, so the test has to release a delayed operation.
			stopAtPoolStatus := func(status string) func(*backgroundUpdate) {
				return func(update *backgroundUpdate) {
					update.waitUntil("a pool has status "+status, func() bool { return s.cloud.hasPoolWithStatus(status) })
					// The timer runs on another goroutine, where require must not be called.
					defer time.AfterFunc(time.Second, func() {
						assert.NoError(t, s.env.Cloud.SetFault(cloud.SlowOperations, false))
					}).Stop()
					test.stopUpdate(update)
					s.cloud.setFault(cloud.SlowOperations, false)
				}
			}
			phases := []func(){
				func() { // Creating.
					s.cloud.setFault(cloud.SlowOperations, true)
					stopAtPoolStatus("PROVISIONING")(s.pulumi.startUp())
				},
				func() { // Waiting for Ready nodes, and then disabling the autoscaler.
					s.cloud.setFault(cloud.NodesNotReady, true)
					update := s.pulumi.startUp()
					test.stopUpdate(update.waitForOutput("to be Ready (0 of"))
					s.cloud.setFault(cloud.NodesNotReady, false)
					s.cloud.setFault(cloud.SlowOperations, true)
					stopAtPoolStatus("RECONCILING")(s.pulumi.startUp())
				},
				func() { // Moving pods, and then deleting.
					setMaxUnavailable(0)
					test.stopUpdate(s.pulumi.startUp().waitUntil("a node is cordoned", s.kube.hasCordonedNode))
					update := s.pulumi.startUp()
					update.waitForOutput("0/4 pods")
					s.cloud.setFault(cloud.SlowOperations, true)
					setMaxUnavailable(1)
					stopAtPoolStatus("STOPPING")(update)
				},
			}
			for i, phase := range phases {
				s.setPools(formatWebPool(fmt.Sprint("phase", i)))
				phase()
				s.pulumi.runUp()
				assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled)
				s.kube.assertNoLeftoverChanges()
				assertMinReadyPods(t, observer, map[string]int{"app": 4})
			}

			// The pool is removed from the config, the update is stopped, and the pool is restored.
			setMaxUnavailable(0)
			s.setPools("other: {machineType: e2-standard-4}")
			test.stopUpdate(s.pulumi.startUp().waitUntil("a node is cordoned", s.kube.hasCordonedNode))
			s.setPools("other: {machineType: e2-standard-4}, " + formatWebPool("phase2"))
			s.cloud.discardWrites()
			s.pulumi.runUp()
			assert.Empty(t, s.cloud.takeLifecycleEvents())
			assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled)
			s.kube.assertNoLeftoverChanges()
		})
	}
}

func newServiceAccountKey(t *testing.T) map[string]string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	return map[string]string{
		"type": "service_account", "client_email": "deployer@sandbox-project.iam.gserviceaccount.com",
		"token_uri": "https://oauth2.googleapis.com/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{
			Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key),
		})),
	}
}

func TestRotationToleratesAPIErrorsAndTokenExpiry(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 6, MaxUnavailable: "1"},
		load.App{Name: "single", Replicas: 1})
	key := s.shell.writeJSON("key.json", newServiceAccountKey(t))
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", "")

	s.shell.setEnv("GOOGLE_CREDENTIALS", key)
	s.cloud.setFault(cloud.Flaky, true)
	s.cloud.setFault(cloud.Busy, true)
	s.setPools(formatWebPool("b"))
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	s.cloud.setFault(cloud.Flaky, false)
	s.cloud.setFault(cloud.Busy, false)

	// A user's application default credentials, with tokens that expire during the drain.
	s.shell.setEnv("GOOGLE_CREDENTIALS", "")
	s.shell.setEnv("GOOGLE_APPLICATION_CREDENTIALS", s.shell.writeJSON("user.json", map[string]string{
		"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "token",
	}))
	s.cloud.setFault(cloud.ShortTokens, true)
	s.setPools(formatWebPool("c"))
	s.pulumi.runUp()
	assert.Equal(t, poolRotationEvents, s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer, map[string]int{"app": 6, "single": 1})

	// With impersonation, the drain has the permissions of the impersonated account, not those of the caller.
	const account = "limited@sandbox-project.iam.gserviceaccount.com"
	s.shell.setEnv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", account)
	s.env.Cloud.GrantRole("sandbox-project", "roles/container.clusterAdmin", "serviceAccount:"+account)
	s.env.Cloud.GrantRole("sandbox-project", "roles/compute.viewer", "serviceAccount:"+account)
	s.setPools(formatWebPool("d"))
	s.pulumi.requirePreviewError(account, "roles/container.developer")
	s.env.Cloud.GrantRole("sandbox-project", "roles/container.developer", "serviceAccount:"+account)
	requireOutputContains(t, s.pulumi.runPreview(), "7 pods on 2 nodes")
}

func TestUnreachableControlPlaneFailsBeforeAnyCreate(t *testing.T) {
	t.Parallel()
	s := deployPools(t, formatWebPool("a"))
	s.env.Cloud.EditCluster(func(cluster *container.Cluster) {
		disableDNSEndpoint(cluster)
		cluster.MasterAuthorizedNetworksConfig = &container.MasterAuthorizedNetworksConfig{Enabled: true}
	})
	s.setPools(formatWebPool("b"))
	s.pulumi.requireUpError("no pool has been created", "cannot reach the control plane", "--enable-dns-access",
		"authorized networks")
	assert.Empty(t, s.cloud.takeWrites(), "an existing cluster's settings are not changed")

	s.env.Cloud.EditCluster(func(cluster *container.Cluster) {
		cluster.MasterAuthorizedNetworksConfig, cluster.MasterAuth.ClusterCaCertificate = nil, ""
	})
	s.pulumi.requireUpError("certificate signed by unknown authority")
	assert.Empty(t, s.cloud.takeWrites())
}

func TestUpdateConvergesAfterRandomEditsFaultsAndKills(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{1, 2} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := mathrand.New(mathrand.NewPCG(seed, 0))
			pickRandom := func(choices ...string) string { return choices[random.IntN(len(choices))] }
			s := deployPools(t, formatWebPool("a"))
			observer := s.kube.deployApps(load.App{Name: "budget", Replicas: 4, MaxUnavailable: "2"},
				load.App{Name: "none", Replicas: 2}, load.App{Name: "single", Replicas: 1})
			for round := range 2 {
				var pools string
				for range 4 {
					pools = formatWebPool(pickRandom("a", "b", "c"), "diskSizeGb: "+pickRandom("50", "100"),
						"labels: {round: "+pickRandom("x", "y")+"}")
					if round == 0 { // The second round removes it.
						pools += ", extra: {machineType: " + pickRandom("e2-standard-2", "e2-standard-4") + "}"
					}
					faults := []string{
						pickRandom(cloud.KeepFailedCreates, cloud.EagerScaleDown),
						pickRandom(cloud.Stockout, cloud.NodesNotReady, cloud.DeleteFails, cloud.Busy, cloud.Flaky, cloud.NewImage),
					}
					// The update is killed after a random number of writes, or at a random deadline.
					eventLimit := len(s.env.Cloud.Events()) + 1 + random.IntN(5)
					deadline := time.Now().Add(time.Duration(4+random.IntN(5)) * time.Second)
					t.Log(round, pools, faults)
					s.setPools(pools)
					for _, fault := range faults {
						s.cloud.setFault(fault, true)
					}
					update := s.pulumi.startUp()
					update.waitForExitOr("the update is due to be killed", func() bool {
						return len(s.env.Cloud.Events()) >= eventLimit || time.Now().After(deadline)
					})
					update.killProcesses()
					for _, fault := range faults {
						s.cloud.setFault(fault, false)
					}
					hasHealthyPool := slices.ContainsFunc(s.cloud.listPools("web"), func(pool *container.NodePool) bool {
						return pool.Status == "RUNNING" || pool.Status == "RECONCILING"
					})
					require.True(t, hasHealthyPool, "a healthy pool remains:\n%s", update.output.String())
				}
				output := s.pulumi.runUp()
				assert.True(t, s.cloud.requirePool("web").Autoscaling.Enabled, output)
				assert.Len(t, s.env.Cloud.Pools(), 1+strings.Count(pools, "extra"), "%v\n%s", s.env.Cloud.Pools(), output)
				s.kube.assertNoLeftoverChanges()
				s.requireNoChanges()
				assertMinReadyPods(t, observer, map[string]int{"budget": 4, "none": 2, "single": 1})
			}
		})
	}
}

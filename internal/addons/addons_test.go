package addons_test

import (
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	container "google.golang.org/api/container/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/poolshift/poolshift/internal/addons"
)

// startAPIServer serves lists, which holds a YAML list for each resource. Any other request gets defaultStatus.
func startAPIServer(t *testing.T, defaultStatus int, lists map[string]string) *rest.Config {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		list, ok := lists[path.Base(r.URL.Path)]
		if !ok {
			w.WriteHeader(defaultStatus)
			return
		}
		body, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, " + list + "}"))
		assert.NoError(t, err)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestFindDependents(t *testing.T) {
	config := startAPIServer(t, http.StatusNotFound, map[string]string{
		"persistentvolumes": `kind: PersistentVolumeList, items: [
      {metadata: {name: disk}, spec: {csi: {driver: pd.csi.storage.gke.io}}},
      {metadata: {name: old-disk}, spec: {gcePersistentDisk: {pdName: old}}},
      {metadata: {name: share}, spec: {csi: {driver: filestore.csi.storage.gke.io}}},
      {metadata: {name: bucket}, spec: {csi: {driver: gcsfuse.csi.storage.gke.io}}},
      {metadata: {name: nfs}, spec: {nfs: {server: nas}}}]`,
		"pods": `kind: PodList, items: [
      {metadata: {namespace: ml, name: train, annotations: {gke-gcsfuse/volumes: "true"}}},
      {metadata: {namespace: ml, name: serve}}]`,
		"ingresses": `kind: IngressList, items: [
      {metadata: {namespace: a, name: plain}},
      {metadata: {namespace: a, name: internal, annotations: {kubernetes.io/ingress.class: gce-internal}}},
      {metadata: {namespace: a, name: traefik, annotations: {kubernetes.io/ingress.class: traefik}}},
      {metadata: {namespace: a, name: nginx}, spec: {ingressClassName: nginx}}]`,
		"services": `kind: ServiceList, items: [
      {metadata: {namespace: a, name: neg, annotations: {cloud.google.com/neg-status: "{}"}}},
      {metadata: {namespace: a, name: ilb, finalizers: [gke.networking.io/l4-ilb-v2]}},
      {metadata: {namespace: a, name: pool, finalizers: [gke.networking.io/l4-netlb-v1]}},
      {metadata: {namespace: kube-system, name: default-http-backend,
        annotations: {cloud.google.com/neg-status: "{}"}}}]`,
		"gateways": `kind: GatewayList, items: [
      {metadata: {namespace: a, name: edge}, spec: {gatewayClassName: gke-l7-rilb}},
      {metadata: {namespace: a, name: mesh}, spec: {gatewayClassName: istio}}]`,
	})
	for _, test := range []struct {
		name     string
		addon    addons.Addon
		expected []string
	}{
		{"PersistentDisk", addons.PersistentDisk, []string{"PersistentVolume disk", "PersistentVolume old-disk"}},
		{"Filestore", addons.Filestore, []string{"PersistentVolume share"}},
		{"GCSFuse", addons.GCSFuse, []string{"PersistentVolume bucket", "Pod ml/train"}},
		{
			"LoadBalancing", addons.LoadBalancing,
			[]string{"Ingress a/plain", "Ingress a/internal", "Service a/neg", "Service a/ilb", "Gateway a/edge"},
		},
		{"Gateway", addons.Gateway, []string{"Gateway a/edge", "Gateway a/mesh"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual, err := test.addon.FindDependents(t.Context(), config)
			require.NoError(t, err)
			assert.Equal(t, test.expected, actual)
		})
	}
}

func TestFindDependentsIgnoresOnlyNotFound(t *testing.T) {
	dependents, err := addons.Gateway.FindDependents(t.Context(), startAPIServer(t, http.StatusNotFound, nil))
	require.NoError(t, err)
	assert.Empty(t, dependents)
	_, err = addons.Gateway.FindDependents(t.Context(), startAPIServer(t, http.StatusForbidden, nil))
	assert.ErrorContains(t, err, "listing gateways")
}

func TestIsEnabled(t *testing.T) {
	all := []addons.Addon{
		addons.PersistentDisk, addons.Filestore, addons.GCSFuse, addons.LoadBalancing, addons.Gateway,
	}
	listEnabled := func(cluster container.Cluster) (enabled []bool) {
		for _, addon := range all {
			enabled = append(enabled, addon.IsEnabled(&cluster))
		}
		return enabled
	}
	assert.Equal(t, []bool{false, false, false, true, false}, listEnabled(container.Cluster{}))
	assert.Equal(t, []bool{true, true, true, false, true}, listEnabled(container.Cluster{
		AddonsConfig: &container.AddonsConfig{
			GcePersistentDiskCsiDriverConfig: &container.GcePersistentDiskCsiDriverConfig{Enabled: true},
			GcpFilestoreCsiDriverConfig:      &container.GcpFilestoreCsiDriverConfig{Enabled: true},
			GcsFuseCsiDriverConfig:           &container.GcsFuseCsiDriverConfig{Enabled: true},
			HttpLoadBalancing:                &container.HttpLoadBalancing{Disabled: true},
		},
		NetworkConfig: &container.NetworkConfig{
			GatewayApiConfig: &container.GatewayAPIConfig{Channel: "CHANNEL_STANDARD"},
		},
	}))
}

package gke

import (
	"encoding/base64"
	"fmt"
	"strings"

	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// formatKubeconfig returns a kubeconfig whose entries have the names that gcloud would use.
func (a clusterAccess) formatKubeconfig() (string, error) {
	separators := strings.NewReplacer("projects/", "_", "/locations/", "_", "/clusters/", "_")
	name := "gke" + separators.Replace(string(a.Cluster))
	// The DNS endpoint's certificate is from a public CA.
	server := clientcmd.Cluster{Server: "https://" + a.DNSHost}
	if a.DNSHost == "" {
		certificate, err := base64.StdEncoding.DecodeString(a.CACertificate)
		if err != nil {
			return "", fmt.Errorf("decoding the CA certificate of %s: %w", a.Cluster, err)
		}
		server = clientcmd.Cluster{Server: "https://" + a.Endpoint, CertificateAuthorityData: certificate}
	}
	text, err := yaml.Marshal(clientcmd.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmd.NamedCluster{{Name: name, Cluster: server}},
		Contexts: []clientcmd.NamedContext{{Name: name, Context: clientcmd.Context{Cluster: name, AuthInfo: name}}},
		AuthInfos: []clientcmd.NamedAuthInfo{{Name: name, AuthInfo: clientcmd.AuthInfo{Exec: &clientcmd.ExecConfig{
			APIVersion:         "client.authentication.k8s.io/v1beta1",
			Command:            "gke-gcloud-auth-plugin",
			ProvideClusterInfo: true,
			InstallHint:        "Install it with: gcloud components install gke-gcloud-auth-plugin",
		}}}},
	})
	return string(text), err
}

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

// startFakePulumiCloud starts a fake Pulumi Cloud API, which stores the body of each write request by its path.
func startFakePulumiCloud(t *testing.T) (url string, writes *sync.Map) {
	t.Helper()
	writes = &sync.Map{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			body, _ := io.ReadAll(r.Body)
			writes.Store(r.URL.Path, body)
		}
		cloud.WriteJSON(w, http.StatusOK, map[string]any{
			"githubLogin": "acme", "orgName": "acme", "projectName": "infra", "stackName": "prod", "id": "1",
			"kind": "deployment", "definition": map[string]any{},
		})
	}))
	t.Cleanup(server.Close)
	return server.URL, writes
}

func TestDeploymentsRunnerRotatesWithItsOwnRoles(t *testing.T) {
	t.Parallel()
	formatConfig := func(token string) string {
		return testenv.FormatAttachedStackFile(zone, formatWebPool(token),
			formatVMsEntry(formatVM("machineType: e2-small, rotation: {token: "+token+"}")))
	}
	s := startStack(t, formatConfig("a"))
	s.pulumi.runUp()
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4})

	const branch = `release/$(touch'"pwned)`
	s.pulumi.runCommand("stack", "init", "access")
	s.shell.writeFile("Pulumi.access.yaml", []byte(testenv.FormatStackFile("gcp:project: "+testenv.DefaultProject,
		fmt.Sprintf(
			`poolshift:deployments: {organization: acme, project: infra, stack: prod, repository: acme/infra, `+
				`branch: %q, folder: "gke dir", manages: [pools, vms], serviceAccounts: [%s]}`, branch, testenv.NodeAccount))))
	s.pulumi.runUp()
	commands := s.pulumi.getOutputs()
	s.pulumi.runCommand("stack", "select", s.env.Options.Stack)

	url, writes := startFakePulumiCloud(t)
	for _, command := range []string{commands.SettingsCommand, commands.ScheduleCommand} {
		s.shell.runCommand("env", "PULUMI_BACKEND_URL="+url, "PULUMI_ACCESS_TOKEN=pul-sandbox",
			"PULUMI_HOME="+s.env.TempPath("cloud-home"), "sh", "-c", command)
	}
	decodeRequest := func(path string, result any) {
		body, ok := writes.Load("/api/stacks/acme/infra/prod/deployments/" + path)
		require.True(t, ok, path)
		require.NoError(t, json.Unmarshal(body.([]byte), result), "%s", body)
	}
	var settings struct {
		SourceContext struct {
			Git struct{ Branch, RepoDir string }
		}
		VCS              struct{ Provider, Repository string }
		CacheOptions     struct{ Enable bool }
		OperationContext struct {
			EnvironmentVariables map[string]any
			OIDC                 struct {
				GCP struct{ ProjectID, WorkloadPoolID, ProviderID, ServiceAccount string }
			}
		}
	}
	var schedule struct {
		ScheduleCron string
		Request      struct{ Operation string }
	}
	decodeRequest("settings", &settings)
	decodeRequest("schedules", &schedule)
	assert.Equal(t, "github", settings.VCS.Provider)
	assert.Equal(t, "acme/infra", settings.VCS.Repository)
	assert.Equal(t, branch, settings.SourceContext.Git.Branch)
	assert.Equal(t, "gke dir", settings.SourceContext.Git.RepoDir)
	assert.True(t, settings.CacheOptions.Enable)
	assert.Equal(t, "true", settings.OperationContext.EnvironmentVariables["PULUMI_RUN_PROGRAM"])
	assert.Equal(t, []string{"5 * * * *", "update"}, []string{schedule.ScheduleCron, schedule.Request.Operation})

	// From here on, commands have only the credentials of a runner, derived from the settings that were sent.
	gcp := settings.OperationContext.OIDC.GCP
	useRunnerCredentials := func(stackName string) {
		claims := fmt.Sprintf(`{"iss":"https://api.pulumi.com/oidc","aud":"acme",`+
			`"sub":"pulumi:deploy:org:acme:project:infra:stack:%s:operation:update:scope:write"}`, stackName)
		tokenPath := s.shell.writeFile("oidc", []byte("e30."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".x"))
		audience := fmt.Sprintf("//iam.googleapis.com/projects/%s/locations/global/workloadIdentityPools/%s/providers/%s",
			gcp.ProjectID, gcp.WorkloadPoolID, gcp.ProviderID)
		impersonationURL := "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + gcp.ServiceAccount +
			":generateAccessToken"
		credentials, err := json.Marshal(map[string]any{
			"type":                              "external_account",
			"subject_token_type":                "urn:ietf:params:oauth:token-type:jwt",
			"token_url":                         "https://sts.googleapis.com/v1/token",
			"audience":                          audience,
			"service_account_impersonation_url": impersonationURL,
			"credential_source":                 map[string]string{"file": tokenPath},
		})
		require.NoError(t, err)
		s.shell.setEnv("GOOGLE_CREDENTIALS", string(credentials))
	}
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", "")
	s.shell.setEnv("KUBECONFIG", "")
	s.shell.setEnv("PULUMI_RUN_PROGRAM", "true")
	s.setConfig(formatConfig("b"))
	s.cloud.discardWrites()

	useRunnerCredentials("prod-2")
	s.pulumi.requirePreviewError("attribute condition")
	useRunnerCredentials("prod")
	s.cloud.setFault(cloud.ShortTokens, true)
	s.pulumi.runUp("--refresh", "--non-interactive")
	assert.ElementsMatch(t, []string{"create pool", "delete pool", "create vm", "delete vm"},
		s.cloud.takeLifecycleEvents())
	assertMinReadyPods(t, observer, map[string]int{"app": 4})

	s.setConfig(strings.Replace(formatConfig("b"), "e2-small",
		"e2-small, serviceAccount: owner@sandbox-project.iam.gserviceaccount.com", 1))
	s.pulumi.requireUpError("may not act as")
	s.setConfig(strings.Replace(formatConfig("b"), "e2-small", "e2-small, publicAddress: static", 1))
	s.pulumi.requireUpError("compute.addresses.create")
	s.setConfig(regexp.MustCompile(", nodeServiceAccount: [^}]*").ReplaceAllString(formatConfig("b"), ""))
	s.pulumi.requireUpError("needs one of [roles/owner]")
}

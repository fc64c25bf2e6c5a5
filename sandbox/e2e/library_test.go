package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

const modulePath = "github.com/poolshift/poolshift"

// createRepository commits the working tree to a new git repository. digest is a hash of the Go module's source, so
// that a version derived from it reuses the build cache.
func createRepository(t *testing.T) (dir string, digest uint32) {
	t.Helper()
	dir, hash := t.TempDir(), sha256.New()
	files := runHostCommand(t, baseOptions.Project, nil, "git", "ls-files", "--cached", "--others", "--exclude-standard")
	for name := range strings.Lines(files) {
		name = strings.TrimSpace(name)
		content, err := os.ReadFile(filepath.Join(baseOptions.Project, name))
		if os.IsNotExist(err) {
			continue
		}
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		if !strings.HasPrefix(name, "sandbox/") && strings.HasSuffix(name, ".go") {
			hash.Write(content)
		}
	}
	for _, args := range [][]string{
		{"init", "--initial-branch=main"}, {"add", "."},
		{"-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Snapshot"},
	} {
		runHostCommand(t, dir, nil, "git", args...)
	}
	sum := hash.Sum(nil)
	return dir, uint32(sum[0])<<16 | uint32(sum[1])<<8 | uint32(sum[2])
}

// buildConsumer builds testdata/consumer as a module outside the checkout. env determines where Go fetches Poolshift
// from.
func buildConsumer(t *testing.T, version string, env ...string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/consumer")))
	// Poolshift's own requirements restrict the build to modules that are in the cache.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(baseOptions.Project, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	env = append(env, "GONOSUMDB="+modulePath, "GOFLAGS=-mod=mod -trimpath -buildvcs=false -modcacherw")
	runHostCommand(t, dir, env, "go", "mod", "edit", "-module=example.com/consumer", "-require="+modulePath+"@"+version)
	moduleCache := runHostCommand(t, dir, env, "go", "env", "GOMODCACHE")
	defer func() {
		fetched, _ := filepath.Glob(filepath.Join(moduleCache, "cache", "download", modulePath, "@v", version+".*"))
		for _, path := range append(fetched, filepath.Join(moduleCache, modulePath+"@"+version)) {
			assert.NoError(t, os.RemoveAll(path))
		}
	}()
	runHostCommand(t, dir, env, "go", "build", "-ldflags=-s -w", "-o", "consumer")
	const computePackage = "gcp/compute"
	assert.Contains(t, runHostCommand(t, baseOptions.Project, nil, "go", "list", "-deps"), computePackage,
		"the full program imports it for VMs")
	assert.NotContains(t, runHostCommand(t, dir, env, "go", "list", "-deps"), computePackage,
		"gke does not import the SDK's largest package")
	return filepath.Join(dir, "consumer")
}

// consumerConfig is the config of a stack of testdata/consumer.
type consumerConfig struct {
	stack    *stack
	settings map[string]any
}

// startConsumer deploys a stack of testdata/consumer. Only its explicit provider has the endpoint and the token.
func startConsumer(t *testing.T, binary string) (*stack, consumerConfig) {
	t.Helper()
	const endpointVariable = "GOOGLE_CONTAINER_CUSTOM_ENDPOINT"
	s := startStack(t, testenv.FormatAttachedStackFile(zone, ""), withProgram(binary))
	config := consumerConfig{stack: s, settings: map[string]any{
		"pools": []string{"web", "jobs"}, "machine": "e2-standard-2", "logging": "DEFAULT",
		"accessToken": cloud.AdminToken, "endpoint": s.shell.getEnv(endpointVariable),
	}}
	s.shell.setEnv(endpointVariable, "")
	s.shell.setEnv("GOOGLE_OAUTH_ACCESS_TOKEN", "")
	config.setValue("token", "a")
	s.pulumi.runUp()
	s.cloud.discardWrites()
	return s, config
}

// setValue changes one setting, and rewrites the stack file.
func (c consumerConfig) setValue(name string, value any) {
	c.stack.t.Helper()
	c.settings[name] = value
	text, err := json.Marshal(c.settings)
	require.NoError(c.stack.t, err)
	c.stack.setConfig(testenv.FormatStackFile("pulumi:disable-default-providers: [gcp]",
		"consumer:settings: "+string(text)))
}

func TestLibraryFromGitURL(t *testing.T) {
	t.Parallel()
	dir, digest := createRepository(t)
	version := fmt.Sprintf("v0.1.%d", digest)
	runHostCommand(t, dir, nil, "git", "tag", version)
	// Go caches one clone for each URL, and does not fetch a tag again.
	moduleCache := runHostCommand(t, dir, nil, "go", "env", "GOMODCACHE")
	clones, _ := filepath.Glob(filepath.Join(moduleCache, "cache", "vcs", "*.info"))
	for _, info := range clones {
		if text, _ := os.ReadFile(info); strings.Contains(string(text), modulePath) {
			require.NoError(t, os.RemoveAll(strings.TrimSuffix(info, ".info")))
		}
	}
	s, config := startConsumer(t, buildConsumer(t, version, "GONOPROXY="+modulePath, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 4})

	config.setValue("machine", "e2-standard-4")
	requireOutputContains(t, s.pulumi.runCommand("up", "--yes"), "not known until the update",
		"machineType: e2-standard-2 -> e2-standard-4")
	assert.Equal(t, []string{"create pool", "create pool", "delete pool", "delete pool"}, s.cloud.takeLifecycleEvents())
	config.setValue("logging", "MAX_THROUGHPUT")
	requireOutputContains(t, s.pulumi.runUp(), "extra.nodeConfig.loggingVariant: DEFAULT -> MAX_THROUGHPUT")
	assert.Equal(t, "MAX_THROUGHPUT", s.cloud.requirePool("web").Config.LoggingConfig.VariantConfig.Variant)

	// An entire component is removed from the program.
	config.setValue("pools", []string{"web"})
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.listPools("jobs"))
	assertMinReadyPods(t, observer, map[string]int{"app": 4})
}

func TestLibraryFromModuleZip(t *testing.T) {
	t.Parallel()
	dir, digest := createRepository(t)
	version, proxy := fmt.Sprintf("v0.2.%d", digest), t.TempDir()
	prefix := filepath.Join(proxy, modulePath, "@v", version)
	require.NoError(t, os.MkdirAll(filepath.Dir(prefix), 0o750))
	archive, err := os.Create(prefix + ".zip")
	require.NoError(t, err)
	require.NoError(t, zip.CreateFromDir(archive, module.Version{Path: modulePath, Version: version}, dir))
	require.NoError(t, archive.Close())
	require.NoError(t, os.Link(filepath.Join(dir, "go.mod"), prefix+".mod"))
	require.NoError(t, os.WriteFile(prefix+".info", fmt.Appendf(nil, `{"Version":%q}`, version), 0o600))
	s, config := startConsumer(t,
		buildConsumer(t, version, "GOPROXY=file://"+proxy+","+runHostCommand(t, dir, nil, "go", "env", "GOPROXY")))
	observer := s.kube.deployApps(load.App{Name: "app", Replicas: 2, Edit: withPool("web")})

	config.setValue("transform", "tagged")
	s.pulumi.runUp()
	assert.Equal(t, []string{"tagged"}, s.cloud.requirePool("web").Config.Tags)
	assert.Empty(t, s.cloud.takeLifecycleEvents())
	config.setValue("token", "b")
	s.pulumi.requireUpError("would be deleted before its successor exists",
		"a transform has dropped DeleteBeforeReplace(false)")
	assert.Empty(t, s.cloud.takeWrites())

	config.setValue("transform", "")
	s.pulumi.runUp()
	assert.Len(t, s.cloud.takeLifecycleEvents(), 4)
	assertMinReadyPods(t, observer, map[string]int{"app": 2})
	observer.Reset()

	config.setValue("nested", true)
	config.setValue("protect", true)
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites(), "an alias moves a pool under another parent")
	config.setValue("token", "c")
	s.pulumi.requireUpError("protect")
	config.setValue("token", "b")
	config.setValue("protect", false)
	config.setValue("retain", true)
	s.pulumi.runUp()
	assert.Empty(t, s.cloud.takeWrites())

	config.setValue("token", "d")
	s.pulumi.runUp()
	config.setValue("pools", []string{})
	s.pulumi.runUp()
	assert.Equal(t, []string{"create pool", "create pool"}, s.cloud.takeLifecycleEvents())
	assert.Zero(t, observer.Record().Scheduled["app"], "a retained pool is not drained")
	s.kube.assertNoLeftoverChanges()
}

func TestTemplateCreatesDeployableProject(t *testing.T) {
	t.Parallel()
	dir, _ := createRepository(t)
	s := startStack(t, testenv.FormatStackFile(), withoutKubernetes)
	s.env.Dir = t.TempDir()
	_, err := toolchain.ResolveRequiredModules(t.Context(), dir)
	require.NoError(t, err)
	// Pulumi accepts templates only from https and ssh URLs.
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	server := s.env.Cloud.Authority.StartServer(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: "/acme/poolshift.git",
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	defer server.Close()
	s.pulumi.runCommand("new", server.URL+"/acme/poolshift.git", "--yes", "--name", "acme-infra", "--stack", "dev",
		"--config", "gcp:project="+testenv.DefaultProject)
	// The sandbox disables module downloads, and go prints lookupDisabled for a module that is not in the cache.
	const lookupDisabled = "GOPROXY=off"
	output, _ := s.shell.tryCommand("go", "list", "-m", "example.invalid/missing@v1.0.0")
	requireOutputContains(t, output, lookupDisabled)
	assert.NotContains(t, s.pulumi.runUp(), lookupDisabled)
	requireOutputContains(t, s.shell.runCommand("go", "version", "-m", "bin/poolshift"), "-trimpath=true")
	assert.Contains(t, s.pulumi.listStoredPools()[0].URN, "::acme-infra::")
	assert.Equal(t, s.cloud.requirePool("web").Name, s.pulumi.getOutputs().Pools["web"].Name)
}

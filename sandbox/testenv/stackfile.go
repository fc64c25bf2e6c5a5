package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// DefaultProject is the Google Cloud project of a stack that does not set gcp:project.
	DefaultProject = "sandbox-project"
	// NodeAccount is the nodes' service account in a stack that attaches to an existing cluster.
	NodeAccount = "gke-nodes@" + DefaultProject + ".iam.gserviceaccount.com"
)

// FormatStackFile returns a stack file with the given config entries, each of one line. It disables the
// provider's three-second request batching delay.
func FormatStackFile(entries ...string) string {
	return strings.Join(append([]string{"config:", "gcp:batching: {sendAfter: 1ms}"}, entries...), "\n  ") + "\n"
}

// FormatAttachedStackFile returns a stack file for pools in an existing cluster, which Start creates. pools are
// the entries of a YAML flow mapping. Such a stack deploys in one second; one that creates its cluster and service
// accounts takes twenty.
func FormatAttachedStackFile(location, pools string, extraEntries ...string) string {
	cluster := fmt.Sprintf("name: shared, location: %s, existing: true, deletionProtection: false, "+
		"nodeServiceAccount: %s", location, NodeAccount)
	entries := []string{"poolshift:cluster: {" + cluster + "}", "poolshift:pools: {" + pools + "}"}
	return FormatStackFile(append(entries, extraEntries...)...)
}

// stackFile holds the fields of a stack file that the environment depends on.
type stackFile struct {
	Salt   string `yaml:"encryptionsalt"`
	Config struct {
		Project string `yaml:"gcp:project"`
		Cluster struct {
			Name, Location string
			Existing       any
		} `yaml:"poolshift:cluster"`
		Rancher struct {
			PluginVersion string `yaml:"pluginVersion"`
		} `yaml:"poolshift:rancher"`
	}
}

func (e *Environment) stackFilePath() string {
	return filepath.Join(e.Dir, "Pulumi."+e.Options.Stack+".yaml")
}

func (e *Environment) readStackFile() (file stackFile, err error) {
	content, err := os.ReadFile(e.stackFilePath())
	if err != nil {
		return file, err
	}
	err = yaml.Unmarshal(content, &file)
	// Type errors are ignored, so that the program under test reports them.
	if _, isTypeError := errors.AsType[*yaml.TypeError](err); isTypeError {
		return file, nil
	}
	return file, err
}

// WriteStackFile replaces the stack's config file with a sanitized copy of content.
func (e *Environment) WriteStackFile(content string) error {
	current, _ := e.readStackFile() // The file may not exist yet.
	sanitized, err := sanitizeStackFile([]byte(content), current.Salt)
	if err == nil && e.Options.NoSoak {
		sanitized, err = editYAML(sanitized, disableDefaultSoak)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(e.stackFilePath(), sanitized, 0o600)
}

// disableDefaultSoak sets drain.soak to 0s for each pool that does not set it.
func disableDefaultSoak(root *yaml.Node) {
	config := getOrAddChild(root, "config")
	if !slices.ContainsFunc(config.Content, func(key *yaml.Node) bool { return key.Value == "poolshift:pools" }) {
		return
	}
	for _, pool := range getOrAddChild(config, "poolshift:pools").Content {
		if pool.Kind != yaml.MappingNode {
			continue
		}
		if soak := getOrAddChild(getOrAddChild(pool, "drain"), "soak"); soak.Kind == yaml.MappingNode {
			*soak = yaml.Node{Kind: yaml.ScalarNode, Value: "0s"}
		}
	}
}

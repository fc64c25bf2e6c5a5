package testenv

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// excludedConfigPattern matches the config keys that could point a provider at a real account or server.
var excludedConfigPattern = regexp.MustCompile(
	`^(gcp:(credentials|accessToken|impersonate.*|.*Endpoint|universeDomain)|rancher2:.*)$`)

// sanitizeStackFile removes every reference to a real account from a stack file, and sets its encryptionsalt to salt
// unless that is empty. It replaces secrets, which the sandbox cannot decrypt, with placeholders.
func sanitizeStackFile(content []byte, salt string) ([]byte, error) {
	return editYAML(content, func(root *yaml.Node) {
		deleteKeys(root, func(key string) bool {
			return slices.Contains([]string{"secretsprovider", "encryptedkey", "encryptionsalt", "environment"}, key)
		})
		if salt != "" {
			getOrAddChild(root, "encryptionsalt").SetString(salt)
		}
		config := getOrAddChild(root, "config")
		deleteKeys(config, excludedConfigPattern.MatchString)
		if project := getOrAddChild(config, "gcp:project"); project.Kind != yaml.ScalarNode {
			*project = yaml.Node{Kind: yaml.ScalarNode, Value: DefaultProject}
		}
		replaceSecrets(config)
	})
}

// sanitizeProjectFile removes the backend, plugin paths, stackConfigDir and provider credentials from a Pulumi.yaml. If
// binary is set, the project runs that executable.
func sanitizeProjectFile(content []byte, binary string) ([]byte, error) {
	return editYAML(content, func(root *yaml.Node) {
		deleteKeys(root, func(key string) bool { return key == "backend" || key == "plugins" || key == "stackConfigDir" })
		deleteKeys(getOrAddChild(root, "config"), excludedConfigPattern.MatchString)
		if binary != "" {
			runtime := map[string]any{"name": "go", "options": map[string]string{"binary": binary}}
			_ = getOrAddChild(root, "runtime").Encode(runtime)
		}
	})
}

func replaceSecrets(node *yaml.Node) {
	if node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Value == "secure" {
		*node = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.SingleQuotedStyle, Value: `{"placeholder":true}`}
	}
	for _, child := range node.Content {
		replaceSecrets(child)
	}
}

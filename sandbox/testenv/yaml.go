package testenv

import (
	"bytes"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

// editYAML applies edit to the root node of the document in content. An empty document is treated as an empty mapping.
func editYAML(content []byte, edit func(root *yaml.Node)) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	edit(document.Content[0])
	var output bytes.Buffer
	encoder := yaml.NewEncoder(&output)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return output.Bytes(), err
}

// getOrAddChild returns the value of key in mapping. If that is missing or null, it first sets it to an empty mapping.
func getOrAddChild(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; mapping.Content[i].Value == key {
			if value.Tag == "!!null" {
				*value = yaml.Node{Kind: yaml.MappingNode}
			}
			return value
		}
	}
	value := &yaml.Node{Kind: yaml.MappingNode}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

func deleteKeys(mapping *yaml.Node, shouldDelete func(key string) bool) {
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if shouldDelete(mapping.Content[i].Value) {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		}
	}
}

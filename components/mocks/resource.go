package mocks

import (
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// The type tokens of the provider's resources that tests query most often.
const (
	Cluster  = "gcp:container/cluster:Cluster"
	NodePool = "gcp:container/nodePool:NodePool"
	Instance = "gcp:compute/instance:Instance"
)

// Resource is a registered resource.
type Resource struct {
	URN, Type, Name string
	// Options is the request as the engine would receive it, with getters such as GetProtect and GetIgnoreChanges.
	Options *pulumirpc.RegisterResourceRequest

	inputs, outputs resource.PropertyMap
}

// Input returns the input at a path such as "nodeConfig.taints[0].key", or nil. Numbers are float64, and secrets are
// in plaintext. The empty path returns all inputs.
func (r Resource) Input(path string) any {
	value, _ := r.findInput(path)
	return toPlainValue(value)
}

// IsSecret reports whether the input at a path is a secret, or is part of one.
func (r Resource) IsSecret(path string) bool {
	_, secret := r.findInput(path)
	return secret
}

func (r Resource) findInput(path string) (value resource.PropertyValue, secret bool) {
	segments, err := resource.ParsePropertyPath(path)
	if err != nil {
		return resource.NewNullProperty(), false
	}
	value = resource.NewProperty(r.inputs)
	for _, segment := range segments {
		value, _ = resource.PropertyPath{segment}.Get(value)
		for value.IsSecret() {
			value, secret = value.SecretValue().Element, true
		}
	}
	return value, secret
}

// toPlainValue converts value to Go values, with secrets in plaintext.
func toPlainValue(value resource.PropertyValue) any {
	return value.MapRepl(nil, func(value resource.PropertyValue) (any, bool) {
		if value.IsSecret() {
			return toPlainValue(value.SecretValue().Element), true
		}
		return nil, false
	})
}

package stacks

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/deployments"
	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/components/network"
	"github.com/poolshift/poolshift/components/rancher"
	"github.com/poolshift/poolshift/components/vm"
	"github.com/poolshift/poolshift/internal/engine/secrets"
	"github.com/poolshift/poolshift/internal/specs"
)

// Pulumi tells a program that a config key holds a secret, but not which of its values. So every value under such a key
// is marked as secret, except the properties that identify a resource.

// configKeysByComponent lists, by type token, the config keys whose values appear in the inputs or outputs of a
// component's resources.
var configKeysByComponent = map[string][]string{
	network.Type:     {"network"},
	gke.ClusterType:  {"cluster", "network", "rancher"},
	gke.NodePoolType: {"pools", "cluster", "network"},
	vm.Type:          {"vms", "network"},
	rancher.Type:     {"rancher"},
	deployments.Type: {"deployments"},
}

// identifierProperties are the properties that resource IDs contain. Pulumi cannot encrypt an ID.
var identifierProperties = []string{"project", "location", "region", "zone", "cluster", "name", "email"}

// isSecretKey reports whether a config key, given without Namespace, holds a secret. pools and poolDefaults are merged,
// so a secret in either counts for both.
func isSecretKey(ctx *pulumi.Context, key string) bool {
	if key = Namespace + key; key == poolsKey || key == poolDefaultsKey {
		return ctx.IsConfigSecret(poolsKey) || ctx.IsConfigSecret(poolDefaultsKey)
	}
	return ctx.IsConfigSecret(key)
}

// markSecrets marks the values of secret config keys as secret: in config, and in every resource that is registered
// with the returned context.
func markSecrets(ctx *pulumi.Context, config *Config) (*pulumi.Context, error) {
	// A transformation does not apply to a component's outputs, so the options that appear in them become secret here.
	marked := reflect.ValueOf(specs.MarkSecretOptions(*config))
	for _, field := range listConfigFields() {
		if isSecretKey(ctx, field.Key) {
			reflect.ValueOf(config).Elem().FieldByIndex(field.Index).Set(marked.FieldByIndex(field.Index))
		}
	}
	isSecretComponent := map[string]bool{}
	for token, keys := range configKeysByComponent {
		isSecretComponent[token] = slices.ContainsFunc(keys, func(key string) bool { return isSecretKey(ctx, key) })
	}
	policy := &secrets.Marker{Components: isSecretComponent, PlaintextProperties: identifierProperties}
	return policy.RegisterTransformation(ctx)
}

// markSecretIfKeyIsSecret returns output, which contains options of the config key, as a secret if key holds one.
func markSecretIfKeyIsSecret(ctx *pulumi.Context, key string, output pulumi.StringOutput) pulumi.StringOutput {
	if isSecretKey(ctx, key) {
		return pulumi.ToSecret(output).(pulumi.StringOutput)
	}
	return output
}

// unsecretAllocatedAddress returns a VM's address for the stack's outputs. Unless option is an IP address, Google has
// allocated the address, so it reveals no config and is not secret.
func unsecretAllocatedAddress(address pulumi.StringOutput, option pulumi.StringInput) pulumi.Output {
	if _, err := netip.ParseAddr(specs.ConstantString(option)); err == nil {
		return address
	}
	return pulumi.Unsecret(address)
}

package rancher

import (
	"encoding/base64"

	"github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/serviceaccount"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/gcpprovider"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
)

// ensureCredential returns the ID of the cloud credential for hosted mode, and registers one unless credentialId is
// set. A new key updates the credential in place, so the ID does not change.
func (c *Cluster) ensureCredential() (pulumi.StringInput, error) {
	if c.spec.CredentialID != nil {
		return c.spec.CredentialID, nil
	}
	key := c.spec.CredentialKey
	if key == nil {
		var err error
		if key, err = c.registerServiceAccountKey(); err != nil {
			return nil, err
		}
	}
	credential, err := rancher2.NewCloudCredential(c.ctx, c.name, &rancher2.CloudCredentialArgs{
		Name:                   pulumi.String(gcpprovider.FormatStackScopedName(c.ctx, 63, "poolshift", c.name)),
		GoogleCredentialConfig: rancher2.CloudCredentialGoogleCredentialConfigArgs{AuthEncodedJson: key},
	}, c.getChildOptions(), pulumi.IgnoreChanges([]string{"name"}))
	if err != nil {
		return nil, err
	}
	return credential.ID().ToStringOutput(), nil
}

// registerServiceAccountKey registers a service account for Rancher and a key for it. It returns the key as JSON.
func (c *Cluster) registerServiceAccountKey() (pulumi.StringInput, error) {
	// Rancher reads the cluster, and binds itself to the cluster-admin role in it.
	const role = "roles/container.admin"
	account, err := gcpprovider.NewAccount(c.ctx, c, c.name, "rancher", specs.ToOptionalInput(c.GKE.Ref.Project), role)
	if err != nil {
		return nil, err
	}
	key, err := serviceaccount.NewKey(c.ctx, c.name, &serviceaccount.KeyArgs{
		ServiceAccountId: outputs.WithDependencies(account.Name, account.Grants...),
	}, pulumi.Parent(c), pulumi.ReplacementTrigger(pulumi.String("token:"+c.spec.KeyToken)))
	if err != nil {
		return nil, err
	}
	return key.PrivateKey.ApplyT(func(encoded string) (string, error) {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		return string(decoded), err
	}).(pulumi.StringOutput), nil
}

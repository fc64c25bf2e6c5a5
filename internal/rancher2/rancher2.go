// Package rancher2 binds the few resources of Pulumi's rancher2 plugin that a GKE registration needs. Its types and
// fields have the names of the generated SDK, so switching to that SDK changes only the import path.
package rancher2

import (
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Version is the earliest plugin version that supports all of these resources on Rancher 2.11 and later.
const Version = "11.1.0"

// The plugin's type tokens.
const (
	ClusterToken                    = "rancher2:index/cluster:Cluster"
	CloudCredentialToken            = "rancher2:index/cloudCredential:CloudCredential"
	ClusterRoleTemplateBindingToken = "rancher2:index/clusterRoleTemplateBinding:ClusterRoleTemplateBinding"
)

// registerResource passes the pinned version before opts, so that a caller's pulumi.Version overrides it.
func registerResource(ctx *pulumi.Context, token, name string, args pulumi.Input, resource pulumi.Resource,
	opts []pulumi.ResourceOption, secretOutputs ...string,
) error {
	return ctx.RegisterResource(token, name, args, resource,
		pulumi.Version(Version), pulumi.AdditionalSecretOutputs(secretOutputs), pulumi.Composite(opts...))
}

// Cluster is a cluster's registration in Rancher.
type Cluster struct{ pulumi.CustomResourceState }

// ClusterArgs are the inputs of a Cluster.
type ClusterArgs struct {
	Name        pulumi.StringPtrInput   `pulumi:"name"`
	GkeConfigV2 ClusterGkeConfigV2Input `pulumi:"gkeConfigV2"`
}

type clusterArgs struct {
	Name        *string             `pulumi:"name"`
	GkeConfigV2 *ClusterGkeConfigV2 `pulumi:"gkeConfigV2"`
}

// ElementType implements pulumi.Input.
func (ClusterArgs) ElementType() reflect.Type { return reflect.TypeFor[clusterArgs]() }

// NewCluster registers a Cluster. The plugin marks only the registration token itself as secret, though the
// manifest's URL and the commands contain it, so the whole object is marked here.
func NewCluster(ctx *pulumi.Context, name string, args *ClusterArgs, opts ...pulumi.ResourceOption) (*Cluster, error) {
	var cluster Cluster
	return &cluster, registerResource(ctx, ClusterToken, name, args, &cluster, opts,
		"clusterRegistrationToken", "kubeConfig", "caCert")
}

// ClusterGkeConfigV2 identifies the GKE cluster that Rancher imports. It deliberately has no field for node pools.
type ClusterGkeConfigV2 struct {
	GoogleCredentialSecret string  `pulumi:"googleCredentialSecret"`
	Imported               *bool   `pulumi:"imported"`
	Name                   string  `pulumi:"name"`
	ProjectId              string  `pulumi:"projectId"`
	Region                 *string `pulumi:"region"`
	Zone                   *string `pulumi:"zone"`
}

// ClusterGkeConfigV2Input is a ClusterGkeConfigV2Args.
type ClusterGkeConfigV2Input interface {
	pulumi.Input
	isGkeConfigV2()
}

// ClusterGkeConfigV2Args are the inputs of a ClusterGkeConfigV2.
type ClusterGkeConfigV2Args struct {
	GoogleCredentialSecret pulumi.StringInput    `pulumi:"googleCredentialSecret"`
	Imported               pulumi.BoolPtrInput   `pulumi:"imported"`
	Name                   pulumi.StringInput    `pulumi:"name"`
	ProjectId              pulumi.StringInput    `pulumi:"projectId"`
	Region                 pulumi.StringPtrInput `pulumi:"region"`
	Zone                   pulumi.StringPtrInput `pulumi:"zone"`
}

// ElementType implements pulumi.Input.
func (ClusterGkeConfigV2Args) ElementType() reflect.Type {
	return reflect.TypeFor[ClusterGkeConfigV2]()
}

func (ClusterGkeConfigV2Args) isGkeConfigV2() {}

// CloudCredential is a Google service account key that is stored in Rancher.
type CloudCredential struct{ pulumi.CustomResourceState }

// CloudCredentialArgs are the inputs of a CloudCredential.
type CloudCredentialArgs struct {
	Name                   pulumi.StringPtrInput                     `pulumi:"name"`
	GoogleCredentialConfig CloudCredentialGoogleCredentialConfigArgs `pulumi:"googleCredentialConfig"`
}

type cloudCredentialArgs struct {
	Name                   *string                                `pulumi:"name"`
	GoogleCredentialConfig *CloudCredentialGoogleCredentialConfig `pulumi:"googleCredentialConfig"`
}

// ElementType implements pulumi.Input.
func (CloudCredentialArgs) ElementType() reflect.Type { return reflect.TypeFor[cloudCredentialArgs]() }

// CloudCredentialGoogleCredentialConfig holds a service account's key, as JSON.
type CloudCredentialGoogleCredentialConfig struct {
	AuthEncodedJson string `pulumi:"authEncodedJson"`
}

// CloudCredentialGoogleCredentialConfigArgs are the inputs of a CloudCredentialGoogleCredentialConfig.
type CloudCredentialGoogleCredentialConfigArgs struct {
	AuthEncodedJson pulumi.StringInput `pulumi:"authEncodedJson"`
}

// ElementType implements pulumi.Input.
func (CloudCredentialGoogleCredentialConfigArgs) ElementType() reflect.Type {
	return reflect.TypeFor[CloudCredentialGoogleCredentialConfig]()
}

// NewCloudCredential registers a CloudCredential.
func NewCloudCredential(ctx *pulumi.Context, name string, args *CloudCredentialArgs,
	opts ...pulumi.ResourceOption,
) (*CloudCredential, error) {
	secretArgs := *args
	config := &secretArgs.GoogleCredentialConfig
	config.AuthEncodedJson = pulumi.ToSecret(config.AuthEncodedJson).(pulumi.StringOutput)
	var credential CloudCredential
	return &credential, registerResource(ctx, CloudCredentialToken, name, &secretArgs, &credential, opts,
		"googleCredentialConfig")
}

// ClusterRoleTemplateBinding grants a user or a group a role in a cluster.
type ClusterRoleTemplateBinding struct{ pulumi.CustomResourceState }

// ClusterRoleTemplateBindingArgs are the inputs of a ClusterRoleTemplateBinding.
type ClusterRoleTemplateBindingArgs struct {
	ClusterId        pulumi.StringInput    `pulumi:"clusterId"`
	GroupPrincipalId pulumi.StringPtrInput `pulumi:"groupPrincipalId"`
	Name             pulumi.StringPtrInput `pulumi:"name"`
	RoleTemplateId   pulumi.StringInput    `pulumi:"roleTemplateId"`
	UserId           pulumi.StringPtrInput `pulumi:"userId"`
	UserPrincipalId  pulumi.StringPtrInput `pulumi:"userPrincipalId"`
}

type clusterRoleTemplateBindingArgs struct {
	ClusterId        string  `pulumi:"clusterId"`
	GroupPrincipalId *string `pulumi:"groupPrincipalId"`
	Name             *string `pulumi:"name"`
	RoleTemplateId   string  `pulumi:"roleTemplateId"`
	UserId           *string `pulumi:"userId"`
	UserPrincipalId  *string `pulumi:"userPrincipalId"`
}

// ElementType implements pulumi.Input.
func (ClusterRoleTemplateBindingArgs) ElementType() reflect.Type {
	return reflect.TypeFor[clusterRoleTemplateBindingArgs]()
}

// NewClusterRoleTemplateBinding registers a ClusterRoleTemplateBinding.
func NewClusterRoleTemplateBinding(ctx *pulumi.Context, name string, args *ClusterRoleTemplateBindingArgs,
	opts ...pulumi.ResourceOption,
) (*ClusterRoleTemplateBinding, error) {
	var binding ClusterRoleTemplateBinding
	return &binding, registerResource(ctx, ClusterRoleTemplateBindingToken, name, args, &binding, opts)
}

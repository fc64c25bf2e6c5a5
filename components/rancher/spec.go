package rancher

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolshift/poolshift/components/gke"
	"github.com/poolshift/poolshift/internal/engine/gate"
	"github.com/poolshift/poolshift/internal/specs"
	"github.com/poolshift/poolshift/internal/validate"
)

// The values of Spec.Mode.
const (
	Agent  = "agent"
	Hosted = "hosted"
)

// Spec specifies a cluster's registration in Rancher, in Go or in config.
type Spec struct {
	// `agent` installs Rancher's agent, and Rancher stores no Google key. `hosted` imports the cluster through GKE's
	// API. A change would re-register the cluster under a new ID, so it is rejected in a stack's config.
	Mode string `json:"mode" default:"agent" enum:"agent,hosted"`
	// The cluster's name in Rancher; its name in GKE if unset. In hosted mode it is fixed at registration.
	Name pulumi.StringInput `json:"name" secret:"true"`
	// The roles of users and groups in the cluster.
	Members []Member `json:"members"`
	// MembersInput supplies Members as an output whose value is a []Member.
	MembersInput pulumi.Output
	// How long to wait for Rancher to report the cluster as active.
	Timeout time.Duration `json:"timeout" default:"30m"`
	// The version of Pulumi's rancher2 plugin. The default works with Rancher 2.11 and later.
	PluginVersion string `json:"pluginVersion" default:"11.1.0"`

	// Hosted mode: the source IP ranges of the Rancher server. They are added to the cluster's authorized networks.
	EgressRanges []string `json:"egressRanges" limit:"50"`
	// EgressRangesInput supplies EgressRanges as an output.
	EgressRangesInput pulumi.StringArrayInput
	// Hosted mode: the ID of an existing cloud credential in Rancher.
	CredentialID pulumi.StringInput `json:"credentialId"`
	// Hosted mode: a service account's key, as JSON, to create the credential from. If neither this nor
	// `credentialId` is set, a service account and a key are created.
	CredentialKey pulumi.StringInput `json:"credentialKey" secret:"true" verbatim:"true"`
	// Hosted mode: any new value replaces the key that Poolshift created.
	KeyToken string `json:"keyToken"`
}

// Member grants a role to one user or one group.
type Member struct {
	// The ID of a cluster role template, such as `cluster-owner` or `cluster-member`.
	Role string `json:"role" required:"true"`
	// A user's ID, such as `u-abc12`, or principal, such as `github_user://123`.
	User string `json:"user"`
	// A group's principal, such as `okta_group://sre`.
	Group string `json:"group"`
}

var (
	namePattern      = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	principalPattern = regexp.MustCompile(`^\w+://.+$`)
)

const minPluginVersion = "9.2.0"

const agentModeAdvice = "; use mode: agent, which has no such limit"

// Validate returns all validation errors in the spec, for a registration of cluster.
func (s Spec) Validate(cluster gke.ClusterSpec) error {
	_, err := s.normalize(cluster)
	return err
}

func (a *ClusterArgs) normalize() (Spec, error) {
	var problems validate.Problems
	spec, err := a.Spec.normalize(a.GKE.ClusterSpec)
	problems.AddNested("", err)
	problems.AddNested("gke", a.GKE.Validate(a.GKE.Pools))
	return spec, problems.Err()
}

// validateOutputs validates the options that are outputs, once they have resolved.
func (a *ClusterArgs) validateOutputs(ctx *pulumi.Context, name string) gate.Gate {
	return specs.ValidateOutputs(ctx, fmt.Sprintf("rancher cluster %q", name), a, func(resolved *ClusterArgs) error {
		_, err := resolved.normalize()
		return err
	})
}

func (s Spec) normalize(cluster gke.ClusterSpec) (Spec, error) {
	s, problems := specs.Normalize(s)
	problems.CheckPattern("name", specs.ConstantString(s.Name), namePattern,
		"a valid name: at most 63 lower-case letters, digits and hyphens")
	if plugin, err := version.ParseSemantic(s.PluginVersion); err != nil {
		problems.Addf("pluginVersion", "%.80q is not a version, such as 11.1.0", s.PluginVersion)
	} else if s.PluginVersion = plugin.String(); plugin.LessThan(version.MustParseSemantic(minPluginVersion)) {
		problems.Addf("pluginVersion", "%s is older than %s, the minimum: older versions replace the registration "+
			"when its GKE settings change", plugin, validate.MarkPublic(minPluginVersion))
	}
	for i, member := range s.Members {
		path := validate.JoinIndex("members", i)
		if (member.User == "") == (member.Group == "") {
			problems.Addf(path, "set either user or group")
		} else if slices.Contains(s.Members[:i], member) {
			problems.Addf(path, "is listed twice")
		}
		problems.CheckPattern(path+".group", member.Group, principalPattern, "a principal, such as okta_group://sre")
	}
	if s.Mode == Hosted {
		s.validateHostedMode(&problems, cluster)
	} else if s.EgressRangesInput != nil || s.CredentialID != nil || s.CredentialKey != nil || s.KeyToken != "" {
		problems.Addf("mode", "egressRanges, credentialId, credentialKey and keyToken require mode: hosted")
	}
	return s, problems.Err()
}

func (s Spec) validateHostedMode(problems *validate.Problems, cluster gke.ClusterSpec) {
	if s.CredentialID != nil && s.CredentialKey != nil {
		problems.Addf("credentialKey", "set either credentialId or credentialKey")
	}
	hasCredential := s.CredentialID != nil || s.CredentialKey != nil
	if s.KeyToken != "" && hasCredential {
		problems.Addf("keyToken", "applies only to a key that Poolshift creates; "+
			"remove it, or remove credentialId and credentialKey")
	}
	if key := specs.ConstantString(s.CredentialKey); key != "" && !isJSONObject(key) {
		problems.Addf("credentialKey", "is not JSON: set it to the key file's content, not its path or base64 encoding")
	}
	for i, cidr := range s.EgressRanges {
		problems.CheckCIDR(validate.JoinIndex("egressRanges", i), cidr)
	}
	if cluster.Existing {
		if s.EgressRangesInput != nil {
			problems.Addf("egressRanges", "cannot be added to an existing cluster; "+
				"add them to its authorized networks in the tool that manages it")
		}
		return
	}
	_, isConstant := cluster.AuthorizedNetworks.(pulumi.StringArray)
	isOutput := cluster.AuthorizedNetworks != nil && !isConstant
	hasAuthorizedNetworks := isOutput || len(specs.ConstantStringList(cluster.AuthorizedNetworks)) > 0
	allowsSomeNetwork := hasAuthorizedNetworks || s.EgressRangesInput != nil
	err := checkHostedModeSupport(specs.ConstantString(cluster.Location), specs.ConstantStringList(cluster.Zones),
		cluster.PrivateEndpoint, allowsSomeNetwork)
	if err != nil {
		problems.Addf("mode", "%v", validate.MarkPublic(err))
	}
}

func isJSONObject(text string) bool {
	return json.Valid([]byte(text)) && strings.HasPrefix(strings.TrimSpace(text), "{")
}

// checkHostedModeSupport returns an error if hosted mode cannot work for a cluster with these settings.
func checkHostedModeSupport(location string, zones []string, privateEndpoint, allowsSomeNetwork bool) error {
	switch {
	case validate.IsZone(location) && slices.ContainsFunc(zones, func(zone string) bool { return zone != location }):
		return errors.New("in hosted mode Rancher's operator cannot reconcile a zonal cluster with extra zones" +
			agentModeAdvice)
	case privateEndpoint:
		return errors.New("in hosted mode Rancher cannot reach a private endpoint" + agentModeAdvice)
	case !allowsSomeNetwork:
		return errors.New("in hosted mode Rancher calls the control plane's IP endpoint, " +
			"which has no authorized networks: list Rancher's addresses in egressRanges" + agentModeAdvice)
	}
	return nil
}

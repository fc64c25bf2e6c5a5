package rancher

import (
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/internal/engine/outputs"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/rancher2"
	"github.com/poolshift/poolshift/internal/specs"
)

// registerMembers registers a role binding for each member. It returns the cluster's ID, as an output that resolves
// after the bindings are registered.
func (c *Cluster) registerMembers() (pulumi.StringOutput, error) {
	// Plain members are registered synchronously, so that a dependency on this component includes their bindings.
	if c.spec.MembersInput == nil || len(c.spec.Members) > 0 {
		return c.ID, c.registerRoleBindings(c.spec.Members)
	}
	id := specs.RegisterListItems(c.ctx, c, "members", c.spec.MembersInput, func(members []Member) (pulumi.Input, error) {
		return c.ID, c.registerRoleBindings(members)
	})
	return outputs.ConvertOutput[string, pulumi.StringOutput](id), nil
}

func (c *Cluster) registerRoleBindings(members []Member) error {
	for i, member := range members {
		// Each input is derived from MembersInput, so that it has the same secretness and dependencies.
		deriveInput := func(getField func(Member) string) pulumi.StringOutput {
			return specs.ConvertInput[pulumi.StringOutput](c.spec.MembersInput, func(resolved []Member) string {
				return getField(resolved[i])
			})
		}
		hash := generation.HashInputs(map[string]any{"role": member.Role, "user": member.User, "group": member.Group})
		name := "poolshift-" + hash[:12]
		args := &rancher2.ClusterRoleTemplateBindingArgs{
			Name:           pulumi.String(name),
			ClusterId:      c.ID,
			RoleTemplateId: deriveInput(func(m Member) string { return m.Role }),
		}
		switch subject := deriveInput(func(m Member) string { return m.User + m.Group }); {
		case member.Group != "":
			args.GroupPrincipalId = subject
		case strings.Contains(member.User, "://"):
			args.UserPrincipalId = subject
		default:
			args.UserId = subject
		}
		_, err := rancher2.NewClusterRoleTemplateBinding(c.ctx, c.name+"-"+name, args, c.getChildOptions())
		if err != nil {
			return err
		}
	}
	return nil
}

package specs

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
)

func TestCopyArgsSharesResources(t *testing.T) {
	type component struct {
		pulumi.ResourceState
		Child *pulumi.Stash
	}
	type args struct {
		Parent       *component
		Dependencies []*component
	}
	child := &pulumi.Stash{}
	shared := &component{Child: child}

	copied := CopyArgs(&args{Parent: shared, Dependencies: []*component{shared}})

	assert.Same(t, shared, copied.Parent)
	assert.Same(t, shared, copied.Dependencies[0])
	assert.Same(t, child, shared.Child, "the caller's resource is not modified")
}

package rotation_test

import (
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/poolshift/poolshift/components/mocks"
	"github.com/poolshift/poolshift/components/rotation"
)

// A Rotation can name any resource. This one generates a new name each Sunday.
func ExampleNew() {
	program := func(ctx *pulumi.Context) error {
		r, err := rotation.New(ctx, "cache", &rotation.Args{
			Key: "cache", Inputs: map[string]any{"sizeGb": 4}, Policy: rotation.Policy{Schedule: "weekly"},
		})
		if err != nil {
			return err
		}
		ctx.Export("name", r.Name)
		ctx.Export("next", r.NextTick)
		return nil
	}

	var stack mocks.Stack
	var name any
	for _, day := range []int{4, 9, 11} {
		stack.Now = time.Date(2027, time.January, day, 12, 0, 0, 0, time.UTC)
		result, err := stack.Up(program)
		hasNewName := result.Outputs["name"] != name
		fmt.Println(stack.Now.Weekday(), "new name:", hasNewName, "next:", result.Outputs["next"], err)
		name = result.Outputs["name"]
	}
	// Output:
	// Monday new name: true next: 2027-01-10T00:00:00Z <nil>
	// Saturday new name: false next: 2027-01-10T00:00:00Z <nil>
	// Monday new name: true next: 2027-01-17T00:00:00Z <nil>
}

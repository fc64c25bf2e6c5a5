package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/protobuf/proto"

	"github.com/poolshift/poolshift/internal/engine/outputs"
)

// RequireCreateFirst rejects the replacement of parent's child of type typeToken if the config or a transform would
// make the engine delete that child first. The error message starts with outcome. Call it immediately before
// registering the child with DeleteBeforeReplace(false). It blocks.
//
// A delete hook could reject the replacement too, but with one in state, `pulumi destroy` needs --run-program.
func RequireCreateFirst(ctx *pulumi.Context, parent pulumi.Resource, typeToken, outcome string) error {
	if cause := formatAutonamingCause(ctx, typeToken); cause != "" {
		return fmt.Errorf("%s. %s", outcome, cause)
	}
	parentURN, err := outputs.Await[string](ctx, parent.URN())
	if err != nil {
		return err
	}
	conn, err := getConnection(ctx)
	if err != nil {
		return err
	}
	message := fmt.Sprintf("%s. A %s", outcome, formatTransformCause(typeToken))
	return conn.backend.rejectDeleteFirst(childKey{parentURN.Value, typeToken}, message)
}

// childKey identifies a resource whose name is not known.
type childKey struct{ parentURN, typeToken string }

// createFirstTransform is a stack transform that runs after the program's own, inspects the resulting options and
// changes nothing. It bypasses the SDK, whose transforms cannot distinguish a false option from an unset one.
// It receives the inputs of every resource in the stack.
type createFirstTransform struct {
	pulumirpc.UnimplementedCallbacksServer
	rejections sync.Map // childKey -> error message
}

// Invoke implements pulumirpc.CallbacksServer. An empty response leaves the resource unchanged.
func (t *createFirstTransform) Invoke(
	_ context.Context, call *pulumirpc.CallbackInvokeRequest,
) (*pulumirpc.CallbackInvokeResponse, error) {
	var request pulumirpc.TransformRequest
	if err := proto.Unmarshal(call.GetRequest(), &request); err != nil {
		return nil, err
	}
	message, mustCreateFirst := t.rejections.Load(childKey{request.GetParent(), request.GetType()})
	if mustCreateFirst && request.GetOptions().DeleteBeforeReplace == nil {
		return nil, errors.New(message.(string))
	}
	return &pulumirpc.CallbackInvokeResponse{}, nil
}

package plugins

import (
	"context"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/urn"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
)

// providerAdapter describes how a Pulumi plugin differs from the dynamic bridge over the same Terraform provider.
type providerAdapter struct {
	terraformName string
	// version is the plugin version that is reported to the engine.
	version string
	// translateToken converts one of the plugin's type or function tokens to the bridge's.
	translateToken func(token string) string
	// singularOutputs are outputs that the plugin returns as one object, and the bridge as a list with a plural name.
	singularOutputs []string
	// createResource, if set, wraps the bridge's Create so that it fails in the same way as the real plugin.
	createResource func(
		context.Context, pulumirpc.ResourceProviderClient, *pulumirpc.CreateRequest,
	) (*pulumirpc.CreateResponse, error)
}

var randomAdapter = providerAdapter{
	terraformName:  "random",
	version:        "4.21.4",
	translateToken: strings.NewReplacer("/randomId:RandomId", "/id:Id").Replace,
}

// translateTokens applies translateToken to the urn, type and tok fields of request.
func (a providerAdapter) translateTokens(request protoreflect.Message) {
	for _, name := range []protoreflect.Name{"urn", "type", "tok"} {
		field := request.Descriptor().Fields().ByName(name)
		if field == nil || !request.Has(field) {
			continue
		}
		value := request.Get(field).String()
		if name == "urn" {
			token := string(urn.URN(value).Type())
			value = strings.Replace(value, token+"::", a.translateToken(token)+"::", 1)
		} else {
			value = a.translateToken(value)
		}
		request.Set(field, protoreflect.ValueOfString(value))
	}
}

// visitPropertyMaps calls visit for each top-level field of message that holds resource properties.
func visitPropertyMaps(message proto.Message, visit func(map[string]*structpb.Value)) {
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Message() != nil && !field.IsList() && !field.IsMap() {
			if properties, ok := value.Message().Interface().(*structpb.Struct); ok {
				visit(properties.GetFields())
			}
		}
		return true
	})
}

// pulumi-gcp renames the provider's terraform_labels to pulumiLabels, and its SDK marks that output as secret.
const bridgeLabelsKey, pluginLabelsKey = "terraformLabels", "pulumiLabels"

func (a providerAdapter) convertFromBridge(properties map[string]*structpb.Value) {
	renameProperty(properties, bridgeLabelsKey, pluginLabelsKey)
	for _, name := range a.singularOutputs {
		if value, ok := properties[name+"s"]; ok {
			if items := unwrapSecret(value).GetListValue().GetValues(); len(items) > 0 {
				value = items[0]
			}
			properties[name] = value
			delete(properties, name+"s")
		}
	}
}

func (a providerAdapter) convertToBridge(properties map[string]*structpb.Value) {
	renameProperty(properties, pluginLabelsKey, bridgeLabelsKey)
	for _, name := range a.singularOutputs {
		if value, ok := properties[name]; ok {
			if item := unwrapSecret(value); item.GetStructValue() != nil {
				value = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{item}})
			}
			properties[name+"s"] = value
			delete(properties, name)
		}
	}
}

func renameProperty(properties map[string]*structpb.Value, from, to string) {
	if value, ok := properties[from]; ok {
		properties[to] = value
		delete(properties, from)
	}
}

// unwrapSecret returns the plaintext of a secret value, and any other value unchanged.
func unwrapSecret(value *structpb.Value) *structpb.Value {
	if plaintext, ok := value.GetStructValue().GetFields()["value"]; ok {
		return plaintext
	}
	return value
}

// setDeleteBeforeReplace applies a rule of the real plugins: a resource with an explicit name is deleted before it is
// replaced, even if the name changes.
func setDeleteBeforeReplace(request *pulumirpc.DiffRequest, response *pulumirpc.DiffResponse) {
	if _, hasName := request.GetNews().GetFields()["name"]; hasName && len(response.GetReplaces()) > 0 {
		response.DeleteBeforeReplace = true
	}
}

// newInitFailedError returns failure with the id and state of the partially created resource, which the engine stores.
func newInitFailedError(
	failure *status.Status, request *pulumirpc.CreateRequest, id string, state *structpb.Struct,
) error {
	detailed, err := failure.WithDetails(&pulumirpc.ErrorResourceInitFailed{
		Id: id, Properties: state, Inputs: request.GetProperties(), Reasons: []string{failure.Message()},
	})
	if err != nil {
		return err
	}
	return detailed.Err()
}

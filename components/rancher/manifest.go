package rancher

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/poolshift/poolshift/internal/kube"
	"github.com/poolshift/poolshift/internal/retry"
)

// applyManifest applies the objects in manifest in order, with server-side apply.
func applyManifest(ctx context.Context, config *rest.Config, manifest []byte) error {
	config = dynamic.ConfigFor(config)
	config.WarningHandlerWithContext, config.QPS = rest.NoWarnings{}, -1
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return err
	}
	appliedCount := 0
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) && appliedCount > 0 {
			return nil
		} else if err != nil {
			// The parser's error could contain the registration token.
			return errors.New("the manifest is empty or is not valid YAML")
		}
		if len(object.Object) == 0 {
			continue
		}
		_, err := retry.Do(ctx, time.Minute, kube.IsTransient, func() (any, error) {
			return nil, applyObject(ctx, client, &object)
		})
		if err != nil && object.GetKind() == "Secret" && !apierrors.IsForbidden(err) {
			// The API server's message could contain the Secret's data.
			err = errors.New(string(apierrors.ReasonForError(err)))
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
		appliedCount++
	}
}

func applyObject(ctx context.Context, client *rest.RESTClient, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	apiResource, err := kube.DiscoverResource(ctx, client, object.GetAPIVersion(), kind.Kind)
	if err != nil {
		return err
	}
	resource := dynamic.New(client).Resource(kind.GroupVersion().WithResource(apiResource.Name))
	var target dynamic.ResourceInterface = resource
	if apiResource.Namespaced {
		target = resource.Namespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	} else {
		object.SetNamespace("") // Rancher's manifest sets a namespace on some cluster-scoped objects.
	}
	_, err = target.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "poolshift", Force: true})
	return err
}

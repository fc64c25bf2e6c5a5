package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/connrotation"
)

// defaultTimeout applies to each request but a watch, unless the config has a Timeout.
const defaultTimeout = 30 * time.Second

// clients holds a client for each API group in use. The generated clientset would compile and link all sixty.
type clients struct {
	groups      map[schema.GroupVersion]*rest.RESTClient
	connections *connrotation.Dialer
	timeout     time.Duration
}

// New returns the API of the server in config. It has connections of its own, so a Transport there is only copied.
func New(config *rest.Config) (API, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme,
		coordinationv1.AddToScheme, networkingv1.AddToScheme, batchv1.AddToScheme, admissionv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.UserAgent = "poolshift"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.QPS = -1 // The disruption limits and the number of workers bound the rate.
	c := clients{groups: map[schema.GroupVersion]*rest.RESTClient{}, timeout: cmp.Or(config.Timeout, defaultTimeout)}
	c.connections = connrotation.NewDialer((&net.Dialer{Timeout: c.timeout}).DialContext)
	config.Timeout = 0 // As the HTTP client's timeout it would also end every watch.
	if template, ok := config.Transport.(*http.Transport); ok {
		own := template.Clone()
		own.DialContext = c.connections.DialContext
		config.Transport = utilnet.SetTransportDefaults(own)
	} else {
		config.Dial = c.connections.DialContext
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources {
		config.APIPath, config.GroupVersion = getAPIPath(resource.group.String()), &resource.group
		if c.groups[resource.group], err = rest.RESTClientForConfigAndClient(config, httpClient); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Close does not wait for a connection to be idle, which it is only some time after its last watch has ended.
func (c clients) Close() { c.connections.CloseAll() }

func getAPIPath(apiVersion string) string {
	if strings.Contains(apiVersion, "/") {
		return "/apis"
	}
	return "/api"
}

// newRequest disables client-go's own retries, which would sleep through a denied eviction's 10 s Retry-After.
func (c clients) newRequest(verb string, resource Resource, namespace string) *rest.Request {
	return c.groups[resources[resource].group].Verb(verb).NamespaceIfScoped(namespace, namespace != "").
		Resource(string(resource)).MaxRetries(0).Timeout(c.timeout)
}

func decodeObject(result rest.Result) (Object, error) {
	decoded, err := result.Get()
	typed, _ := decoded.(Object)
	return typed, err
}

func (c clients) Watch(ctx context.Context, resource Resource, store cache.TransformingStore) {
	// client-go would print each broken watch, which it restarts by itself, among Pulumi's diagnostics.
	quiet := logr.Discard()
	client := c.groups[resources[resource].group]
	source := cache.NewListWatchFromClient(client, string(resource), metav1.NamespaceAll, fields.Everything())
	cache.NewReflectorWithOptions(source, resources[resource].example, store, cache.ReflectorOptions{
		Logger: &quiet,
		// After an outage client-go's own backoff would leave the store stale for up to a minute.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 4, Cap: 4 * time.Second},
	}).RunWithContext(logr.NewContext(ctx, quiet))
}

func (c clients) List(
	ctx context.Context, resource Resource, options metav1.ListOptions,
) ([]runtime.Object, string, error) {
	list, err := c.newRequest("GET", resource, "").VersionedParams(&options, metav1.ParameterCodec).Do(ctx).Get()
	if err != nil {
		return nil, "", err
	}
	items, err := meta.ExtractList(list)
	return items, list.(metav1.ListInterface).GetContinue(), err
}

func (c clients) Get(ctx context.Context, ref Ref) (Object, error) {
	return decodeObject(c.newRequest("GET", ref.Resource, ref.Namespace).Name(ref.Name).Do(ctx))
}

func (c clients) Put(ctx context.Context, resource Resource, body Object) (Object, error) {
	if body.GetResourceVersion() == "" {
		return decodeObject(c.newRequest("POST", resource, body.GetNamespace()).Body(body).Do(ctx))
	}
	return decodeObject(c.newRequest("PUT", resource, body.GetNamespace()).Name(body.GetName()).Body(body).Do(ctx))
}

func (c clients) newPatchRequest(ref Ref, patch []byte) *rest.Request {
	return c.newRequest("PATCH", ref.Resource, ref.Namespace).Name(ref.Name).
		SetHeader("Content-Type", string(types.MergePatchType)).Body(patch)
}

func (c clients) Patch(ctx context.Context, ref Ref, patch []byte) (Object, error) {
	return decodeObject(c.newPatchRequest(ref, patch).Do(ctx))
}

func (c clients) DryRunPatch(ctx context.Context, ref Ref, patch []byte) error {
	return c.newPatchRequest(ref, patch).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
}

func (c clients) Delete(ctx context.Context, resource Resource, target Object) error {
	options := metav1.NewRVDeletionPrecondition(target.GetResourceVersion())
	return c.newRequest("DELETE", resource, target.GetNamespace()).Name(target.GetName()).Body(options).Do(ctx).Error()
}

func (c clients) Evict(ctx context.Context, namespace, name string, uid types.UID) error {
	eviction := &policyv1.Eviction{
		Namespace: namespace, Name: name,
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(uid))},
	}
	// The body belongs to the policy group, and the path to the core one.
	return c.groups[policyv1.SchemeGroupVersion].Post().AbsPath("/api/v1").Namespace(namespace).
		Resource("pods").Name(name).SubResource("eviction").Body(eviction).MaxRetries(0).Timeout(c.timeout).Do(ctx).Error()
}

func (c clients) GetUnstructured(
	ctx context.Context, apiVersion, kind, namespace, name string,
) (*unstructured.Unstructured, error) {
	client := c.groups[corev1.SchemeGroupVersion]
	resource, err := discoverResource(ctx, newJSONRequest(client, apiVersion, c.timeout), kind)
	if err != nil {
		return nil, err
	}
	text, err := newJSONRequest(client, apiVersion, c.timeout).NamespaceIfScoped(namespace, resource.Namespaced).
		Resource(resource.Name).Name(name).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var controller unstructured.Unstructured
	return &controller, controller.UnmarshalJSON(text)
}

func newJSONRequest(client *rest.RESTClient, apiVersion string, timeout time.Duration) *rest.Request {
	return client.Get().AbsPath(getAPIPath(apiVersion), apiVersion).
		SetHeader("Accept", runtime.ContentTypeJSON).Timeout(timeout)
}

// DiscoverResource finds the resource that holds objects of a kind. client-go's discovery client would compile in
// every API group.
func DiscoverResource(
	ctx context.Context, client *rest.RESTClient, apiVersion, kind string,
) (metav1.APIResource, error) {
	return discoverResource(ctx, newJSONRequest(client, apiVersion, defaultTimeout), kind)
}

func discoverResource(ctx context.Context, request *rest.Request, kind string) (metav1.APIResource, error) {
	var list metav1.APIResourceList
	text, err := request.DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	if err != nil {
		return metav1.APIResource{}, err
	}
	i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
		return r.Kind == kind && !strings.Contains(r.Name, "/")
	})
	if i < 0 {
		return metav1.APIResource{}, apierrors.NewNotFound(schema.GroupResource{Resource: "kind"}, kind)
	}
	return list.APIResources[i], nil
}

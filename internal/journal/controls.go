package journal

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/poolshift/poolshift/internal/kube"
)

// controlsName is that of a ConfigMap beside the journal. It is separate and small, since a drain reads it every
// second.
const controlsName = Name + "-steering"

// Controls holds users' requests to pause or abort a cluster's drains.
type Controls struct {
	// PausedAt is when the drains were paused, in RFC 3339 form, or "".
	PausedAt string
	// AbortedPools lists the pools whose drains must be rolled back.
	AbortedPools []string
}

// ReadControls does not retry.
func ReadControls(ctx context.Context, api kube.API) (Controls, error) {
	controls, _, err := readControlsConfigMap(ctx, api)
	return controls, err
}

func readControlsConfigMap(ctx context.Context, api kube.API) (Controls, *corev1.ConfigMap, error) {
	stored, err := api.Get(ctx, kube.Ref{Resource: kube.ConfigMaps, Namespace: Namespace, Name: controlsName})
	if apierrors.IsNotFound(err) {
		return Controls{}, &corev1.ConfigMap{ObjectMeta: newObjectMeta(controlsName)}, nil
	} else if err != nil {
		return Controls{}, nil, fmt.Errorf("reading ConfigMap %s/%s: %w", Namespace, controlsName, err)
	}
	configMap := stored.(*corev1.ConfigMap)
	return Controls{configMap.Data["pausedAt"], strings.Fields(configMap.Data["abort"])}, configMap, nil
}

// UpdateControls applies edit to the Controls. Their ConfigMap exists only while it holds a request.
func UpdateControls(ctx context.Context, api kube.API, edit func(*Controls)) error {
	for {
		_, err := kube.RetryTransient(ctx, func() (kube.Object, error) {
			controls, configMap, err := readControlsConfigMap(ctx, api)
			if err != nil {
				return nil, err
			}
			edit(&controls)
			configMap.Data = map[string]string{"pausedAt": controls.PausedAt, "abort": strings.Join(controls.AbortedPools, " ")}
			if controls.PausedAt != "" || len(controls.AbortedPools) > 0 {
				return api.Put(ctx, kube.ConfigMaps, configMap)
			} else if configMap.ResourceVersion != "" {
				return nil, api.Delete(ctx, kube.ConfigMaps, configMap)
			}
			return nil, nil
		})
		if !isWriteConflict(err) {
			return err
		}
	}
}

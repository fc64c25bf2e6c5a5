// Package journal stores the state of each drain in the cluster, so that a later run or another stack can continue it.
// It also holds the Lease that lets one run at a time move pods, and the requests to pause or abort.
package journal

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/internal/kube"
)

// The namespace and name of the journal and the Lease. Every cluster has this namespace.
const (
	Namespace = metav1.NamespaceSystem
	Name      = "poolshift"
)

const (
	dataKey = "journal.json"
	// formatVersion increases only with a change that an older reader would misread. Added fields need none.
	formatVersion = 1
	// maxHistoryLength bounds Journal.History.
	maxHistoryLength = 10
)

// Journal is a stored format, as is every type in it: add fields, never change them. It holds names, counts and times,
// and no secret.
type Journal struct {
	Version int `json:"version"`
	// Entries are by the name of the pool that is drained. Each is kept for as long as that pool exists.
	Entries map[string]*Entry `json:"handovers,omitempty"`
	// History holds the last drains whose pools have been deleted, oldest first.
	History []Summary `json:"past,omitempty"`
}

// GetOrCreateEntry returns the entry of pool, and adds an empty one if there is none.
func (j *Journal) GetOrCreateEntry(pool string) *Entry {
	if j.Entries == nil {
		j.Entries = map[string]*Entry{}
	}
	if j.Entries[pool] == nil {
		j.Entries[pool] = &Entry{Pool: pool}
	}
	return j.Entries[pool]
}

// ArchiveEntry moves the entry of pool to the history.
func (j *Journal) ArchiveEntry(pool string) {
	if entry := j.Entries[pool]; entry != nil {
		j.History = append(j.History, entry.truncateLists())
		j.History = j.History[max(0, len(j.History)-maxHistoryLength):]
		delete(j.Entries, pool)
	}
}

// Read returns the cluster's journal, which is empty before the first drain.
func Read(ctx context.Context, api kube.API) (*Journal, error) {
	j, _, err := readConfigMap(ctx, api)
	return j, err
}

func readConfigMap(ctx context.Context, api kube.API) (*Journal, *corev1.ConfigMap, error) {
	stored, err := kube.RetryTransient(ctx, func() (kube.Object, error) {
		return api.Get(ctx, kube.Ref{Resource: kube.ConfigMaps, Namespace: Namespace, Name: Name})
	})
	if apierrors.IsNotFound(err) {
		return &Journal{Version: formatVersion}, &corev1.ConfigMap{ObjectMeta: newObjectMeta(Name)}, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading the journal: %w", err)
	}
	configMap := stored.(*corev1.ConfigMap)
	var j Journal
	err = json.Unmarshal([]byte(configMap.Data[dataKey]), &j)
	if j.Version > formatVersion {
		return nil, nil, fmt.Errorf("this cluster's journal has version %d, which a later Poolshift wrote: upgrade Poolshift",
			j.Version)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the journal, ConfigMap %s/%s, is corrupt: %w. Check that every workload is serving, "+
			"then delete it", Namespace, Name, err)
	}
	return &j, configMap, nil
}

// Update applies edit to the journal, and returns it as stored. After a write conflict, edit is called again.
func Update(ctx context.Context, api kube.API, edit func(*Journal)) (*Journal, error) {
	for {
		j, configMap, err := readConfigMap(ctx, api)
		if err != nil {
			return nil, err
		}
		edit(j)
		text, err := json.Marshal(j)
		if err != nil || string(text) == configMap.Data[dataKey] {
			return j, err
		}
		if configMap.Data == nil {
			configMap.Data = map[string]string{}
		}
		configMap.Data[dataKey] = string(text)
		_, err = kube.RetryTransient(ctx, func() (kube.Object, error) { return api.Put(ctx, kube.ConfigMaps, configMap) })
		if err == nil {
			return j, nil
		}
		if !isWriteConflict(err) {
			return nil, fmt.Errorf("writing the journal, ConfigMap %s/%s: %w", Namespace, Name, err)
		}
	}
}

func isWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func newObjectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: Namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "poolshift"},
	}
}

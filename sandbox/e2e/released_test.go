package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolshift/poolshift/sandbox/cloud"
)

// A recording in testdata/released is what a released Poolshift wrote, in three files: the stack file NAME.yaml, the
// state NAME.json, and the cloud with its nodes' cordons and annotations, NAME.cloud.json. A killed update also has
// NAME.pending.json, the state's pending operations. From format version 2 on, NAME.kube.json holds the journal, the
// Lease and the workloads, if the cluster has a journal. Recordings are never edited: a new format adds a new
// recording.

var releasedBinary = flag.String("record", "",
	"absolute path of a released Poolshift binary, with which to create each recording that has only a stack file")

const recordingsDir = "testdata/released/"

// recordedCloud is the content of NAME.cloud.json.
type recordedCloud struct {
	Cloud cloud.Snapshot `json:"cloud"`
	// NodePatches is keyed by node name.
	NodePatches map[string]nodePatch `json:"marks,omitempty"`
}

// nodePatch is a merge patch for a node.
type nodePatch struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable bool `json:"unschedulable,omitempty"`
	} `json:"spec"`
}

// recording holds the recorded data that a test needs after restoreRecording.
type recording struct {
	stack       *stack
	path        string
	stackFile   string
	resources   []recordedResource
	nodePatches map[string]nodePatch
}

type recordedResource struct {
	URN, Type string
	Outputs   struct {
		// These have type any, because other resources have outputs with the same names.
		Endpoint, MasterAuth any
	}
}

func startAtRecordingTime(t *testing.T, stackFile string, options ...stackOption) *stack {
	t.Helper()
	s := startStack(t, stackFile, options...)
	s.shell.setEnv("POOLSHIFT_NOW", "2027-01-01T00:00:00Z")
	return s
}

// restoreRecording restores a recording's state and cloud, but not its node patches or Kubernetes objects. runScenario
// is what the released program did, and is called only to create a missing recording.
func restoreRecording(
	t *testing.T, name string, runScenario func(s *stack, stackFile string),
) (*stack, *recording) {
	t.Helper()
	path := recordingsDir + name
	r := &recording{path: path, stackFile: string(readFile(t, path+".yaml"))}
	if *releasedBinary != "" {
		createRecordingIfMissing(t, path, r.stackFile, runScenario)
	}

	s := startAtRecordingTime(t, r.stackFile)
	r.stack = s
	var snapshot recordedCloud
	require.NoError(t, json.Unmarshal(readFile(t, path+".cloud.json"), &snapshot))
	require.NoError(t, s.env.Cloud.RestoreSnapshot(snapshot.Cloud))
	r.nodePatches = snapshot.NodePatches

	recorded := readFile(t, path+".json")
	require.NoError(t, json.Unmarshal(recorded, &r.resources))
	var state struct {
		Version    int            `json:"version"`
		Deployment map[string]any `json:"deployment"`
	}
	s.pulumi.decodeOutput(&state, "stack", "export")
	state.Deployment["resources"] = json.RawMessage(r.rewriteAddresses(string(recorded)))
	s.pulumi.runCommand("stack", "import", "--file", s.shell.writeJSON("state.json", state))
	if pending, err := os.ReadFile(path + ".pending.json"); err == nil {
		r.addPendingOperations(pending)
	}
	return s, r
}

// addPendingOperations writes to the backend's own file, since `pulumi stack import` drops pending operations.
func (r *recording) addPendingOperations(operations json.RawMessage) {
	s := r.stack
	path := s.env.TempPath("state/.pulumi/stacks/poolshift/" + s.env.Options.Stack + ".json")
	var file map[string]any
	require.NoError(s.t, json.Unmarshal(readFile(s.t, path), &file))
	file["checkpoint"].(map[string]any)["latest"].(map[string]any)["pending_operations"] = operations
	writeJSONFile(s.t, path, file)
}

var loopbackAddressPattern = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// rewriteAddresses replaces the recorded ports and certificates in state with those of this environment's servers.
func (r *recording) rewriteAddresses(state string) string {
	s := r.stack
	endpoints := map[any]string{}
	for _, resource := range r.resources {
		if resource.Type == "gcp:container/cluster:Cluster" {
			cluster := s.cloud.getCluster()
			endpoints[resource.Outputs.Endpoint] = cluster.Endpoint
			authority := resource.Outputs.MasterAuth.(map[string]any)["clusterCaCertificate"].(string)
			state = strings.ReplaceAll(state, authority, cluster.MasterAuth.ClusterCaCertificate)
		}
	}
	rancherAddress := loopbackAddressPattern.FindString(strings.Join(s.env.Rancher.Env(), " "))
	return loopbackAddressPattern.ReplaceAllStringFunc(state, func(address string) string {
		if endpoint, isCluster := endpoints[address]; isCluster {
			return endpoint
		}
		return rancherAddress
	})
}

// restoreNodePatches cordons and annotates the nodes as the released program did.
func (r *recording) restoreNodePatches() {
	s := r.stack
	s.t.Helper()
	for node, changes := range r.nodePatches {
		patch, err := json.Marshal(changes)
		require.NoError(s.t, err)
		nodes := s.kube.getClient().CoreV1().Nodes()
		_, err = nodes.Patch(s.t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(s.t, err)
	}
}

// recordingMutex prevents two tests from creating the same recording concurrently.
var recordingMutex sync.Mutex

func createRecordingIfMissing(t *testing.T, path, stackFile string, runScenario func(*stack, string)) {
	t.Helper()
	recordingMutex.Lock()
	defer recordingMutex.Unlock()
	if _, err := os.Stat(path + ".json"); err == nil {
		return
	}
	s := startAtRecordingTime(t, stackFile, withProgram(*releasedBinary))
	runScenario(s, stackFile)
	recordState(s, path)
	recordCloud(s, path+".cloud.json")
	recordKubernetesObjects(s, path+".kube.json")
}

// recordState writes one resource per line, without machine-specific fields.
func recordState(s *stack, path string) {
	var export struct {
		Deployment struct {
			Resources []map[string]any
			Pending   []struct {
				Resource map[string]any `json:"resource"`
				Type     string         `json:"type"`
			} `json:"pending_operations"`
		}
	}
	s.pulumi.decodeOutput(&export, "stack", "export", "--show-secrets")
	deleteLocalFields := func(resource map[string]any) {
		for _, key := range []string{"sourcePosition", "stackTrace", "created", "modified"} {
			delete(resource, key)
		}
	}
	for _, operation := range export.Deployment.Pending {
		deleteLocalFields(operation.Resource)
	}
	if len(export.Deployment.Pending) > 0 {
		writeJSONFile(s.t, path+".pending.json", export.Deployment.Pending)
	}
	var lines []string
	for _, resource := range export.Deployment.Resources {
		deleteLocalFields(resource)
		line, err := json.Marshal(resource)
		require.NoError(s.t, err)
		lines = append(lines, string(line))
	}
	require.NoError(s.t, os.WriteFile(path+".json", []byte("[\n"+strings.Join(lines, ",\n")+"\n]\n"), 0o600))
}

func recordCloud(s *stack, path string) {
	snapshot := recordedCloud{Cloud: s.env.Cloud.CreateSnapshot(), NodePatches: map[string]nodePatch{}}
	if len(snapshot.Cloud.Clusters) > 0 {
		for _, node := range s.kube.listNodes() {
			var changes nodePatch
			changes.Metadata.Annotations, changes.Spec.Unschedulable = node.Annotations, node.Spec.Unschedulable
			if len(node.Annotations) > 0 || node.Spec.Unschedulable {
				snapshot.NodePatches[node.Name] = changes
			}
		}
	}
	writeJSONFile(s.t, path, snapshot)
}

func writeJSONFile(t *testing.T, path string, value any) {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(text, '\n'), 0o600))
}

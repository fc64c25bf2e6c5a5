package demo

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/load"
	"github.com/poolshift/poolshift/sandbox/testenv"
)

var apps = []load.App{
	{Name: "web", Replicas: 12, CPU: "500m", MaxUnavailable: "3"},
	{Name: "api", Replicas: 4, CPU: "500m"},
	{Name: "admin", Replicas: 1, CPU: "500m"},
}

const nodeCount = 6

// scenario is one rotation of the web pool.
type scenario struct {
	title        string
	drainEnabled bool
	// podsNeverStart makes image pulls fail on the new pool, so that the rotation must roll back.
	podsNeverStart bool
}

type scenarioResult struct {
	record load.Record
	// events are the rotation's creates and deletes.
	events  []cloud.Event
	endTime time.Time
	// rollbackMessage is an excerpt of the update's error. It is empty unless the rotation rolled back.
	rollbackMessage string
}

// rotatePool deploys the stack and apps in a new test environment, and then changes the pool's machineType.
func (s scenario) rotatePool(ctx context.Context, options testenv.Options) (result scenarioResult, err error) {
	env, err := testenv.Start(ctx, options)
	if err != nil {
		return result, err
	}
	defer env.Close()
	if _, err := updatePool(ctx, env, fmt.Sprint("drain.enabled=", s.drainEnabled), "drain.soak=2s"); err != nil {
		return result, err
	}
	oldPool := env.Cloud.Pools()[0].Name
	if err := env.Cloud.ResizePool(oldPool, nodeCount); err != nil {
		return result, err
	}
	controlPlane := env.ControlPlane()
	observer, err := load.StartObserver(controlPlane.Context(), controlPlane.Client, apps...)
	if err != nil {
		return result, err
	}
	firstEventIndex := len(env.Cloud.Events())
	if err := env.Cloud.SetFault(cloud.PodsNeverStart, s.podsNeverStart); err != nil {
		return result, err
	}
	output, err := updatePool(ctx, env, "machineType=e2-standard-4")
	if s.podsNeverStart {
		if result.rollbackMessage = findRollbackMessage(output); err == nil || result.rollbackMessage == "" {
			return result, fmt.Errorf("expected the update to fail with an image pull error; its output:\n%s", output)
		}
		if err := verifyRollback(ctx, env, oldPool, observer.Record()); err != nil {
			return result, fmt.Errorf("verifying the rollback: %w; the update's output:\n%s", err, output)
		}
	} else if err != nil {
		return result, err
	}
	if err := observer.WaitUntilReady(ctx); err != nil {
		return result, err
	}
	result.record, result.endTime = observer.Record(), time.Now()
	isUpdate := func(event cloud.Event) bool { return event.Action == cloud.Update }
	result.events = slices.DeleteFunc(env.Cloud.Events()[firstEventIndex:], isUpdate)
	return result, nil
}

// updatePool sets options of the web pool, each given as path=value, and returns the output of `pulumi up`.
func updatePool(ctx context.Context, env *testenv.Environment, settings ...string) (string, error) {
	args := []string{"config", "set-all", "--path"}
	for _, setting := range settings {
		args = append(args, "--plaintext", "poolshift:pools.web."+setting)
	}
	if _, err := env.RunCommand(ctx, "pulumi", args...); err != nil {
		return "", err
	}
	return env.RunPulumiUp(ctx)
}

// rollbackMessagePattern matches the line that names the failed Deployment and the kubelet's reason, and the next two
// lines, which describe the rollback.
var rollbackMessagePattern = regexp.MustCompile(`Deployment \S+ .*(ErrImagePull|ImagePullBackOff).*\n.*\n.*`)

func findRollbackMessage(output string) string {
	_, diagnostics, _ := strings.Cut(output, "Diagnostics:")
	return rollbackMessagePattern.FindString(diagnostics)
}

// verifyRollback checks that the drain started, and that all nodes of oldPool are schedulable again.
func verifyRollback(ctx context.Context, env *testenv.Environment, oldPool string, record load.Record) error {
	if record.FirstCordonAt.IsZero() {
		return errors.New("the drain did not start: no node was cordoned")
	}
	listOptions := metav1.ListOptions{LabelSelector: "cloud.google.com/gke-nodepool=" + oldPool}
	nodes, err := env.ControlPlane().Client.CoreV1().Nodes().List(ctx, listOptions)
	if err != nil {
		return err
	}
	schedulable := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.Unschedulable })
	if len(schedulable) != nodeCount {
		return fmt.Errorf("pool %s has %d schedulable nodes, expected %d", oldPool, len(schedulable), nodeCount)
	}
	return nil
}

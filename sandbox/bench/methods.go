package bench

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	container "google.golang.org/api/container/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/poolshift/poolshift/sandbox/testenv"
)

// drainMethod drains the only pool of env, which has nodeCount nodes.
type drainMethod func(env *testenv.Environment, nodeCount int) error

// newRotationMethod returns a method that runs `pulumi up` with a new rotation token. drainOptions are the entries of
// the pool's drain setting, a YAML flow mapping.
func (s suite) newRotationMethod(drainOptions string) drainMethod {
	return func(env *testenv.Environment, nodeCount int) error {
		stackFile := formatSinglePoolStackFile(nodeCount, "rotation: {token: next}, drain: {"+drainOptions+"}")
		if err := env.WriteStackFile(stackFile); err != nil {
			return err
		}
		_, err := env.RunPulumiUp(s.ctx)
		return err
	}
}

// newSurgeMethod returns a rotation with drain.overlap set to surge. An empty surge selects the default.
func (s suite) newSurgeMethod(surge string) drainMethod {
	return s.newRotationMethod(fmt.Sprintf("overlap: %q", surge))
}

// drainBySelector adds a successor pool, and runs one `kubectl drain` for all old nodes.
func (s suite) drainBySelector(env *testenv.Environment, nodeCount int) error {
	selector := formatPoolSelector(getOldestPoolName(env))
	if err := addSuccessorPool(env, nodeCount); err != nil {
		return err
	}
	return s.runKubectl(env, "drain", "--selector", selector, "--ignore-daemonsets")
}

// drainNodesInParallel adds a successor pool, cordons all old nodes, and runs one `kubectl drain` for each in parallel.
func (s suite) drainNodesInParallel(env *testenv.Environment, nodeCount int) error {
	selector := formatPoolSelector(getOldestPoolName(env))
	if err := addSuccessorPool(env, nodeCount); err != nil {
		return err
	}
	oldNodes, err := s.listNodes(env, selector)
	if err != nil {
		return err
	}
	if err := s.runKubectl(env, "cordon", "--selector", selector); err != nil {
		return err
	}
	var group errgroup.Group
	for _, node := range oldNodes.Items {
		group.Go(func() error { return s.runKubectl(env, "drain", node.Name, "--ignore-daemonsets") })
	}
	return group.Wait()
}

// drainAndDeletePool runs drainBySelector, and then deletes the old pool.
func (s suite) drainAndDeletePool(env *testenv.Environment, nodeCount int) error {
	if err := s.drainBySelector(env, nodeCount); err != nil {
		return err
	}
	return env.Cloud.DeletePool(getOldestPoolName(env))
}

// newNodeByNodeMethod returns a method that runs replaceNode for each old node, at most extraNodes at a time, and then
// deletes the old pool.
func (s suite) newNodeByNodeMethod(extraNodes int) drainMethod {
	return func(env *testenv.Environment, _ int) error {
		oldPool := getOldestPoolName(env)
		selector := formatPoolSelector(oldPool)
		oldNodes, err := s.listNodes(env, selector)
		if err != nil {
			return err
		}
		if err := addSuccessorPool(env, 0); err != nil {
			return err
		}
		if err := s.runKubectl(env, "cordon", "--selector", selector); err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(extraNodes)
		for _, node := range oldNodes.Items {
			group.Go(func() error { return s.replaceNode(env, oldPool, node.Name) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return env.Cloud.DeletePool(oldPool)
	}
}

// replaceNode adds a node to the successor pool, waits for it to join, and then drains and deletes oldNode.
func (s suite) replaceNode(env *testenv.Environment, oldPool, oldNode string) error {
	nodes := env.ControlPlane().Client.CoreV1().Nodes()
	newNode, err := env.Cloud.AddNode(successorPoolName)
	if err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(s.ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := nodes.Get(ctx, newNode, metav1.GetOptions{})
		return err == nil, nil
	})
	if err != nil {
		return err
	}
	if err := s.runKubectl(env, "drain", oldNode, "--ignore-daemonsets"); err != nil {
		return err
	}
	return env.Cloud.DeleteNode(oldPool, oldNode)
}

func (s suite) listNodes(env *testenv.Environment, selector string) (*corev1.NodeList, error) {
	return env.ControlPlane().Client.CoreV1().Nodes().List(s.ctx, metav1.ListOptions{LabelSelector: selector})
}

func (s suite) runKubectl(env *testenv.Environment, args ...string) error {
	_, err := env.RunCommand(s.ctx, "kubectl", args...)
	return err
}

// successorPoolName is the pool that the kubectl methods move pods to.
const successorPoolName = "new"

func addSuccessorPool(env *testenv.Environment, nodeCount int) error {
	return env.Cloud.AddPool(env.Cloud.Clusters()[0].API.Id, &container.NodePool{
		Name:             successorPoolName,
		InitialNodeCount: int64(nodeCount),
		Config:           &container.NodeConfig{MachineType: machineType},
	})
}

func getOldestPoolName(env *testenv.Environment) string { return env.Cloud.Pools()[0].Name }

func formatPoolSelector(pool string) string { return "cloud.google.com/gke-nodepool=" + pool }

package rancher

import (
	"slices"
	"time"

	container "google.golang.org/api/container/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolshift/poolshift/sandbox/cloud"
	"github.com/poolshift/poolshift/sandbox/kube"
)

const (
	agentNamespace    = "cattle-system"
	reconcileInterval = 200 * time.Millisecond
	// cleanupDelay is how long the cleanup Job sleeps. The real Job sleeps for one minute.
	cleanupDelay = 5 * time.Second
)

// operator simulates Rancher's controllers: the GKE operator, the agent connection and the cleanup of a deleted
// cluster. Except for runLoop, its methods require store.mu to be held.
type operator struct {
	cloud  *cloud.Cloud
	store  *store
	tokens *registrationTokens
	// controlPlanes holds the control plane of each cluster that has been active, by Rancher cluster ID.
	controlPlanes map[string]*kube.ControlPlane
}

// runLoop reconciles all clusters periodically until stop is closed.
func (o *operator) runLoop(stop <-chan struct{}) {
	ticker := time.NewTicker(reconcileInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		o.store.mu.Lock()
		o.reconcileClusters()
		o.store.mu.Unlock()
	}
}

func (o *operator) reconcileClusters() {
	for id, cluster := range o.store.objects["cluster"] {
		for _, gke := range o.cloud.Clusters() {
			if config := getGKEConfig(cluster); config == nil {
				o.connectAgent(id, cluster, gke)
			} else if isConfigForCluster(config, gke) {
				o.reconcileGKECluster(cluster, config, gke)
			}
		}
	}
}

func isConfigForCluster(config object, gke cloud.Cluster) bool {
	return config["clusterName"] == gke.API.Name &&
		getLocation(config) == gke.API.Location &&
		config["projectID"] == gke.Project
}

// connectAgent activates cluster once gke runs a Ready agent that has the cluster's registration token.
func (o *operator) connectAgent(id string, cluster object, gke cloud.Cluster) {
	if cluster["state"] == "active" || gke.ControlPlane == nil {
		return
	}
	ctx, client := gke.ControlPlane.Context(), gke.ControlPlane.Client
	secret, secretErr := client.CoreV1().Secrets(agentNamespace).Get(ctx, "cattle-credentials", metav1.GetOptions{})
	agent, agentErr := client.AppsV1().Deployments(agentNamespace).Get(ctx, "cattle-cluster-agent", metav1.GetOptions{})
	if secretErr != nil || agentErr != nil {
		return
	}
	if string(secret.Data["token"]) == o.tokens.getToken(id) && agent.Status.ReadyReplicas > 0 {
		o.activateCluster(cluster, gke)
	}
}

func (o *operator) activateCluster(cluster object, gke cloud.Cluster) {
	cluster["state"] = "active"
	o.controlPlanes[cluster["id"].(string)] = gke.ControlPlane
}

// reconcileGKECluster simulates the GKE operator, which manages the pools of any cluster whose config has a nodePools
// list, including an imported cluster.
func (o *operator) reconcileGKECluster(cluster, config object, gke cloud.Cluster) {
	if cloud.IsAddressAllowed(gke.API, cloud.RancherAddress) {
		o.activateCluster(cluster, gke)
	}
	if config["imported"] == true {
		o.applyUISaveFault(config, gke)
	}
	if desiredPools, hasPoolList := config["nodePools"].([]any); hasPoolList {
		o.reconcilePools(desiredPools, gke)
	}
}

// applyUISaveFault sets nodePools in config to the current pools when the RancherUISave fault is enabled, and deletes
// nodePools when it is disabled.
func (o *operator) applyUISaveFault(config object, gke cloud.Cluster) {
	switch enabled, hasPoolList := o.cloud.IsFaultEnabled(cloud.RancherUISave), config["nodePools"] != nil; {
	case enabled && !hasPoolList:
		var pools []any
		for _, pool := range gke.API.NodePools {
			pools = append(pools, object{"name": pool.Name})
		}
		config["nodePools"] = pools
	case !enabled && hasPoolList:
		delete(config, "nodePools")
	}
}

// reconcilePools deletes each running pool of gke that is not in desiredPools, and creates each one that is missing.
// A rejected write is retried in the next reconciliation.
func (o *operator) reconcilePools(desiredPools []any, gke cloud.Cluster) {
	for _, pool := range gke.API.NodePools {
		hasPoolName := func(entry any) bool { return entry.(object)["name"] == pool.Name }
		if pool.Status == "RUNNING" && !slices.ContainsFunc(desiredPools, hasPoolName) {
			_ = o.cloud.DeletePool(pool.Name)
		}
	}
	for _, entry := range desiredPools {
		name := entry.(object)["name"].(string)
		if !slices.ContainsFunc(gke.API.NodePools, func(pool *container.NodePool) bool { return pool.Name == name }) {
			_ = o.cloud.AddPool(gke.API.Id, &container.NodePool{Name: name, InitialNodeCount: 1})
		}
	}
}

// startCleanupJob creates the Job that Rancher runs in a cluster whose registration is deleted. The Job sleeps, deletes
// agentNamespace even if a new registration uses it by then, and deletes itself.
func (o *operator) startCleanupJob(clusterID string) {
	controlPlane := o.controlPlanes[clusterID]
	if controlPlane == nil {
		return
	}
	ctx, jobs := controlPlane.Context(), controlPlane.Client.BatchV1().Jobs(metav1.NamespaceDefault)
	job, err := jobs.Create(ctx, &batchv1.Job{
		GenerateName: "cattle-cleanup-",
		Labels:       map[string]string{"cattle.io/creator": "norman"},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyOnFailure,
			Containers:    []corev1.Container{{Name: "cleanup-agent", Image: "rancher-agent"}},
		}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return // The GKE cluster has also been deleted.
	}
	go func() {
		time.Sleep(cleanupDelay)
		for o.cloud.IsFaultEnabled(cloud.RancherSlowCleanup) && ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		// In the simulation, a cluster in hosted mode does not have this namespace.
		_ = controlPlane.Client.CoreV1().Namespaces().Delete(ctx, agentNamespace, metav1.DeleteOptions{})
		_ = jobs.Delete(ctx, job.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}()
}

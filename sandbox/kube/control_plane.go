// Package kube runs a real Kubernetes control plane on loopback, with simulated nodes and kubelets.
package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/poolshift/poolshift/sandbox/pki"
	"github.com/poolshift/poolshift/sandbox/proc"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

// The informers' watches fail whenever a control plane stops, and client-go would log each failure.
func init() { klog.SetLogger(logr.Discard()) }

var enabledControllers = []string{
	"deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob", "horizontalpodautoscaling", "disruption",
	"endpoint", "endpointslice", "resourcequota", "garbagecollector", "podgc", "namespace", "taint-eviction-controller",
	"persistentvolume-binder", "pvc-protection", "pv-protection",
}

// egressConfigFormat routes the API server's requests to pods, such as webhook calls, to a socket that does not exist.
// They fail immediately, and the simulated pod IPs are never dialed.
const egressConfigFormat = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]
`

// ControlPlane is the control plane of one cluster.
type ControlPlane struct {
	// Config and Client connect directly to the API server, bypassing the simulated endpoints and their faults.
	Config *rest.Config
	Client kubernetes.Interface

	ctx              context.Context
	cancel           context.CancelCauseFunc
	processes        sync.WaitGroup
	directory        string
	tools            toolchain.Tools
	podStartDuration time.Duration
	podLister        corelisters.PodLister
	claimLister      corelisters.PersistentVolumeClaimLister
	volumeLister     corelisters.PersistentVolumeLister
	kubelets         *kubeletSimulator
	setDisksOnce     sync.Once
	disks            DiskProvider

	// setNodesMu serializes the calls of SetNodes.
	setNodesMu sync.Mutex
	// nodes holds the nodes of the last SetNodes call, by name.
	nodes atomic.Pointer[map[string]Node]
}

// StartControlPlane starts a control plane that stores its files in directory. Pods become Ready after
// podStartDuration, and terminate in half of that.
func StartControlPlane(tools toolchain.Tools, directory string, podStartDuration time.Duration) (*ControlPlane, error) {
	p := &ControlPlane{directory: directory, tools: tools, podStartDuration: podStartDuration}
	p.nodes.Store(&map[string]Node{})
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	if err := p.startComponents(); err != nil {
		p.Stop()
		return nil, fmt.Errorf("starting Kubernetes: %w", err)
	}
	return p, nil
}

// Stop kills the control plane's processes, and waits until they have exited.
func (p *ControlPlane) Stop() {
	p.cancel(context.Canceled)
	p.processes.Wait()
}

// Context returns a context that is canceled when the control plane stops.
func (p *ControlPlane) Context() context.Context { return p.ctx }

// SetDiskProvider must be called before the first node is added. Only the first call has an effect.
func (p *ControlPlane) SetDiskProvider(disks DiskProvider) {
	p.setDisksOnce.Do(func() { p.disks = disks })
}

// Pods returns all pods from the informer cache that the simulated kubelets use.
func (p *ControlPlane) Pods() []*corev1.Pod {
	pods, _ := p.podLister.List(labels.Everything()) // A lister never returns an error.
	return pods
}

// GetPodVolumes returns the PersistentVolumes of pod's claims, and whether every claim is bound to one.
func (p *ControlPlane) GetPodVolumes(pod *corev1.Pod) (volumes []*corev1.PersistentVolume, allBound bool) {
	allBound = true
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		var pv *corev1.PersistentVolume
		claim, err := p.claimLister.PersistentVolumeClaims(pod.Namespace).Get(source.PersistentVolumeClaim.ClaimName)
		if err == nil {
			pv, err = p.volumeLister.Get(claim.Spec.VolumeName)
		}
		if err != nil {
			allBound = false
			continue
		}
		volumes = append(volumes, pv)
	}
	return volumes, allBound
}

func (p *ControlPlane) startComponents() error {
	etcdPort, etcdPeerPort, apiServerPort := findFreePort(), findFreePort(), findFreePort()
	if err := p.writeConfiguration(apiServerPort); err != nil {
		return err
	}
	etcdURL := "http://127.0.0.1:" + etcdPort
	p.startProcess("etcd", "--data-dir="+p.getFilePath("etcd"), "--unsafe-no-fsync", "--election-timeout=500",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls=http://127.0.0.1:"+etcdPeerPort)
	if err := p.startAPIServer(etcdURL, apiServerPort); err != nil {
		return err
	}
	commonFlags := []string{
		"--kubeconfig=" + p.getFilePath("kubeconfig"), "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=100", "--kube-api-burst=200",
	}
	p.startProcess("kube-scheduler", commonFlags...)
	p.startProcess("kube-controller-manager", append(commonFlags,
		"--controllers="+strings.Join(enabledControllers, ","), "--horizontal-pod-autoscaler-sync-period=2s")...)
	return p.startSimulators()
}

// writeConfiguration generates the credentials, writes the files that the processes read, and sets Config and Client.
func (p *ControlPlane) writeConfiguration(apiServerPort string) error {
	authority, token := pki.NewAuthority("kubernetes"), rand.Text()
	certPEM, keyPEM := authority.IssueCertificate()
	p.Config = &rest.Config{
		Host:        "https://127.0.0.1:" + apiServerPort,
		BearerToken: token,
		QPS:         -1,
		CAData:      authority.PEM(),
		ContentType: runtime.ContentTypeProtobuf,
	}
	egressConfig := fmt.Appendf(nil, egressConfigFormat, p.getFilePath("no-such-socket"))
	err := errors.Join(
		os.MkdirAll(p.directory, 0o700),
		os.WriteFile(p.getFilePath("cert"), certPEM, 0o600),
		os.WriteFile(p.getFilePath("key"), keyPEM, 0o600),
		os.WriteFile(p.getFilePath("tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(p.getFilePath("egress"), egressConfig, 0o600),
		WriteKubeconfig(p.getFilePath("kubeconfig"), p.Config),
	)
	if err != nil {
		return err
	}
	p.Client, err = kubernetes.NewForConfig(p.Config)
	return err
}

// startAPIServer starts kube-apiserver, and waits until the default namespace exists.
func (p *ControlPlane) startAPIServer(etcdURL, port string) error {
	keyFile := p.getFilePath("key")
	p.startProcess("kube-apiserver",
		"--etcd-servers="+etcdURL, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.1.0.0/16",
		"--tls-cert-file="+p.getFilePath("cert"), "--tls-private-key-file="+keyFile,
		"--token-auth-file="+p.getFilePath("tokens"),
		"--service-account-issuer=https://sandbox.invalid", "--service-account-key-file="+keyFile,
		"--service-account-signing-key-file="+keyFile, "--allow-privileged", "--enable-aggregator-routing",
		"--egress-selector-config-file="+p.getFilePath("egress"),
		// Only the node controller removes the taints that TaintNodesByCondition adds. It is not enabled, because the
		// simulated nodes send no heartbeats.
		"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount")
	isReady := func(ctx context.Context) (bool, error) {
		_, err := p.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err == nil, nil
	}
	if err := wait.PollUntilContextTimeout(p.ctx, 50*time.Millisecond, 3*time.Minute, true, isReady); err != nil {
		return errors.Join(err, context.Cause(p.ctx))
	}
	return nil
}

// startSimulators starts the simulated kubelets and volume provisioner, and waits for their caches to sync.
func (p *ControlPlane) startSimulators() error {
	factory := informers.NewSharedInformerFactory(p.Client, 0)
	core := factory.Core().V1()
	p.podLister = core.Pods().Lister()
	p.claimLister = core.PersistentVolumeClaims().Lister()
	p.volumeLister = core.PersistentVolumes().Lister()
	p.kubelets = newKubeletSimulator(p)
	err := errors.Join(p.kubelets.startWorkers(factory), volumeProvisioner{controlPlane: p}.startProvisioning(factory))
	factory.Start(p.ctx.Done())
	factory.WaitForCacheSync(p.ctx.Done())
	return err
}

// startProcess runs program in the background. If it exits, the control plane stops, and the cause of the context
// contains the end of the program's log.
func (p *ControlPlane) startProcess(program string, args ...string) {
	p.processes.Go(func() {
		logPath := p.getFilePath(program + ".log")
		logFile, err := os.Create(logPath)
		if err == nil {
			command := exec.CommandContext(p.ctx, p.tools.ProgramPath(program), args...)
			command.Dir, command.Env = p.directory, []string{"GOGC=400"}
			command.Stdout, command.Stderr = logFile, logFile
			// Use a separate process group, so that a Ctrl-C for Pulumi does not interrupt the program.
			command.SysProcAttr = proc.SetParentDeathSignal(&syscall.SysProcAttr{Setpgid: true})
			err = errors.Join(command.Run(), logFile.Close())
		}
		output, _ := os.ReadFile(logPath)
		p.cancel(fmt.Errorf("%s exited: %w\n%s", program, err, output[max(0, len(output)-2000):]))
	})
}

func (p *ControlPlane) getFilePath(name string) string { return filepath.Join(p.directory, name) }

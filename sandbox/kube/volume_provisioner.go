package kube

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/component-helpers/storage/volume"
)

// ZoneLabel is the node label that GKE's Persistent Disk CSI driver uses in the node affinity of a volume.
const ZoneLabel = "topology.gke.io/zone"

const (
	csiDriver = "pd.csi.storage.gke.io"
	// inTreeDriver is the legacy provisioner name. csiDriver also provisions its volumes, in the legacy format.
	inTreeDriver = "kubernetes.io/gce-pd"
)

// DiskProvider manages the cloud disks of a cluster's PersistentVolumes. A disk has the same name as its volume.
type DiskProvider interface {
	// CreateDisk returns the disk's resource path, such as projects/p/zones/z/disks/name. It is idempotent.
	CreateDisk(name, zone, diskType string, sizeBytes int64) string
	// CheckAttachable returns an error if a VM of machineType cannot attach the disk.
	CheckAttachable(name, zone, machineType string) error
}

// volumeProvisioner simulates the dynamic provisioning of GKE's Persistent Disk CSI driver.
type volumeProvisioner struct {
	controlPlane *ControlPlane
}

// startProvisioning subscribes to claim changes, and creates the storage classes that GKE installs.
func (v volumeProvisioner) startProvisioning(factory informers.SharedInformerFactory) error {
	informer := factory.Core().V1().PersistentVolumeClaims().Informer()
	_, err := informer.AddEventHandler(newAddOrUpdateHandler(func(claim *corev1.PersistentVolumeClaim) {
		// Kubernetes sets this annotation when the volume is required. With WaitForFirstConsumer, that is after the
		// scheduler has selected a node for the pod.
		if claim.Annotations[volume.AnnStorageProvisioner] == csiDriver && claim.Spec.VolumeName == "" {
			go v.provisionWithRetry(claim.Namespace, claim.Name)
		}
	}))
	return errors.Join(err, v.createStorageClasses())
}

func (v volumeProvisioner) createStorageClasses() error {
	defaultClass := newStorageClass("standard-rwo", csiDriver, "pd-balanced", storagev1.VolumeBindingWaitForFirstConsumer)
	defaultClass.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	classClient := v.controlPlane.Client.StorageV1().StorageClasses()
	var errs []error
	for _, class := range []*storagev1.StorageClass{
		defaultClass,
		newStorageClass("premium-rwo", csiDriver, "pd-ssd", storagev1.VolumeBindingWaitForFirstConsumer),
		newStorageClass("standard", inTreeDriver, "pd-standard", storagev1.VolumeBindingImmediate),
	} {
		_, err := classClient.Create(v.controlPlane.ctx, class, metav1.CreateOptions{})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func newStorageClass(name, driver, diskType string, bindingMode storagev1.VolumeBindingMode) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		Name:                 name,
		Provisioner:          driver,
		Parameters:           map[string]string{"type": diskType},
		VolumeBindingMode:    &bindingMode,
		AllowVolumeExpansion: new(true),
	}
}

// provisionWithRetry calls provisionVolume every second until it is done or the control plane stops.
func (v volumeProvisioner) provisionWithRetry(namespace, claimName string) {
	for !v.provisionVolume(namespace, claimName) && v.controlPlane.ctx.Err() == nil {
		time.Sleep(time.Second)
	}
}

// provisionVolume creates the disk and the PersistentVolume of a claim, in the zone of the claim's selected node or
// else of the first node by name. It returns false if the attempt must be retried.
func (v volumeProvisioner) provisionVolume(namespace, claimName string) (done bool) {
	ctx, client := v.controlPlane.ctx, v.controlPlane.Client
	claim, err := v.controlPlane.claimLister.PersistentVolumeClaims(namespace).Get(claimName)
	if err != nil || claim.Spec.VolumeName != "" {
		return true
	}
	nodes, nodeName := *v.controlPlane.nodes.Load(), claim.Annotations[volume.AnnSelectedNode]
	if nodeName == "" && len(nodes) > 0 {
		nodeName = slices.Min(slices.Collect(maps.Keys(nodes)))
	}
	node, nodeExists := nodes[nodeName]
	className := volume.GetPersistentVolumeClaimClass(claim)
	class, err := client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
	if err != nil || !nodeExists {
		return false
	}
	name, zone := "pvc-"+string(claim.UID), node.Object.Labels[ZoneLabel]
	diskType, sizeBytes := cmp.Or(class.Parameters["type"], "pd-standard"), claim.Spec.Resources.Requests.Storage().Value()
	diskPath := v.controlPlane.disks.CreateDisk(name, zone, diskType, sizeBytes)
	pv := newPersistentVolume(name, zone, diskPath, claim, class)
	_, err = client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	return err == nil || apierrors.IsAlreadyExists(err)
}

func newPersistentVolume(
	name, zone, diskPath string, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass,
) *corev1.PersistentVolume {
	var source corev1.PersistentVolumeSource
	zoneRequirement := corev1.NodeSelectorRequirement{Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
	if class.Provisioner == inTreeDriver {
		//nolint:staticcheck // Volumes of the in-tree provisioner use this deprecated field.
		source.GCEPersistentDisk = &corev1.GCEPersistentDiskVolumeSource{PDName: name, FSType: "ext4"}
		zoneRequirement.Key = corev1.LabelTopologyZone
	} else {
		source.CSI = &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: diskPath, FSType: "ext4"}
		zoneRequirement.Key = ZoneLabel
	}
	return &corev1.PersistentVolume{
		Name:        name,
		Annotations: map[string]string{volume.AnnDynamicallyProvisioned: class.Provisioner},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource:        source,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			Capacity:                      claim.Spec.Resources.Requests,

			ClaimRef: &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{MatchExpressions: []corev1.NodeSelectorRequirement{zoneRequirement}},
				},
			}},
		},
	}
}

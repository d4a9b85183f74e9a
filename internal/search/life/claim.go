package life

import (
	"context"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// claim is a PersistentVolumeClaim whose volume a driver provisions.
type claim struct {
	ref trace.Ref
	// manifest is nil if a StatefulSet makes the claim.
	manifest *manifest.Object
	// users have the pods that use the claim.
	users  []workload
	driver string
	// waitsForPod says that a claim of this class gets no volume until a pod uses it.
	waitsForPod bool
	// snapshotClass is empty if the manifests have no VolumeSnapshotClass for the driver.
	snapshotClass string
}

func (a administrator) isBound(ref trace.Ref) func() bool {
	return func() bool {
		pvc := get[*corev1.PersistentVolumeClaim](a.Cluster, ref)
		return pvc != nil && pvc.DeletionTimestamp == nil && pvc.Status.Phase == corev1.ClaimBound
	}
}

// awaitReady waits until the claim is bound and its pods run, and returns it as it is then.
func (c claim) awaitReady(a administrator) *corev1.PersistentVolumeClaim {
	for _, user := range c.users {
		user.awaitRunning(a)
	}
	a.await(c.ref, "bound", a.isBound(c.ref))
	return get[*corev1.PersistentVolumeClaim](a.Cluster, c.ref)
}

// recreate replaces the claim with a new one. Its pods stop meanwhile, since PVC protection keeps a claim in use.
func (c claim) recreate(a administrator) {
	c.awaitReady(a)
	for _, user := range c.users {
		user.shrinkTo(a, 0)
	}
	a.await(c.ref, "removed", a.remove(c.ref))
	if c.manifest != nil {
		a.reapply(*c.manifest)
	}
	for _, user := range c.users {
		user.restore(a)
	}
	a.awaitOutcome(c.ref, "bound again", a.isBound(c.ref))
	for _, user := range c.users {
		user.awaitRunningAgain(a)
	}
}

// sizeOf is the size of a claim's volume once any expansion has ended.
func sizeOf(pvc *corev1.PersistentVolumeClaim) resource.Quantity {
	requested, actual := pvc.Spec.Resources.Requests.Storage(), pvc.Status.Capacity.Storage()
	if actual.Cmp(*requested) > 0 {
		return actual.DeepCopy()
	}
	return requested.DeepCopy()
}

func (c claim) expand(a administrator) {
	size := sizeOf(c.awaitReady(a))
	size.Add(resource.MustParse("1Gi"))
	a.patch(c.ref, `{"spec": {"resources": {"requests": {"storage": %q}}}}`, size.String())
	a.awaitOutcome(c.ref, "expanded", func() bool {
		pvc := get[*corev1.PersistentVolumeClaim](a.Cluster, c.ref)
		if pvc == nil {
			return false
		}
		// Without a pod, no kubelet does the node's part of the expansion.
		leftToNode := len(c.users) == 0 && pvc.Status.AllocatedResources.Storage().Cmp(size) >= 0 &&
			pvc.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimNodeResizePending
		return leftToNode || pvc.Status.Capacity.Storage().Cmp(size) >= 0
	})
}

// modifyTo returns the action that gives the claim a VolumeAttributesClass.
func (c claim) modifyTo(class string) action {
	return func(a administrator) {
		c.awaitReady(a)
		a.patch(c.ref, `{"spec": {"volumeAttributesClassName": %q}}`, class)
		a.awaitOutcome(c.ref, "modified", func() bool {
			pvc := get[*corev1.PersistentVolumeClaim](a.Cluster, c.ref)
			return pvc != nil && ptr.Deref(pvc.Status.CurrentVolumeAttributesClassName, "") == class
		})
	}
}

func (c claim) clone(a administrator) {
	source := corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: c.ref.Name}
	c.copyAndDelete(a, c.awaitReady(a), "clone", source)
}

// snapshot takes a snapshot, restores it to a new claim, and deletes both.
func (c claim) snapshot(a administrator) {
	original := c.awaitReady(a)
	client, class := a.SnapshotClient().SnapshotV1(), c.snapshotClass
	if class == "" {
		ref := a.newRef(names.VSClass, "", "snapshots")
		_, err := client.VolumeSnapshotClasses().Create(context.Background(), &snapshotv1.VolumeSnapshotClass{
			ObjectMeta: metaOf(ref), Driver: c.driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
		}, metav1.CreateOptions{})
		a.created(ref, err)
		class = ref.Name
	}
	ref := a.newRef(names.VS, c.ref.Namespace, "snapshot")
	_, err := client.VolumeSnapshots(ref.Namespace).Create(context.Background(), &snapshotv1.VolumeSnapshot{
		ObjectMeta: metaOf(ref),
		Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: &class, Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &c.ref.Name},
		},
	}, metav1.CreateOptions{})
	a.created(ref, err)
	a.await(ref, "ready", func() bool {
		snapshot := get[*snapshotv1.VolumeSnapshot](a.Cluster, ref)
		return snapshot != nil && snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
	})
	source := corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: ref.Name}
	c.copyAndDelete(a, original, "restore", source)
	a.awaitOutcome(ref, "removed", a.remove(ref))
}

// copyAndDelete creates a claim like the original from a data source, and deletes it once it is bound.
func (c claim) copyAndDelete(a administrator, original *corev1.PersistentVolumeClaim, purpose string, source corev1.TypedLocalObjectReference) {
	ref := a.newRef(names.PVC, c.ref.Namespace, purpose)
	spec := original.Spec.DeepCopy()
	spec.VolumeName, spec.DataSource, spec.DataSourceRef = "", &source, nil
	spec.Resources = corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: sizeOf(original)}}
	_, err := a.Client().CoreV1().PersistentVolumeClaims(ref.Namespace).Create(context.Background(),
		&corev1.PersistentVolumeClaim{ObjectMeta: metaOf(ref), Spec: *spec}, metav1.CreateOptions{})
	a.created(ref, err)
	pod := a.newRef(names.Pod, ref.Namespace, purpose)
	if c.waitsForPod {
		_, err := a.Client().CoreV1().Pods(ref.Namespace).Create(context.Background(), c.podFor(pod, ref.Name, spec), metav1.CreateOptions{})
		a.created(pod, err)
	}
	a.awaitOutcome(ref, "bound", a.isBound(ref))
	a.remove(pod)
	a.awaitOutcome(ref, "removed", a.remove(ref))
}

// podFor makes a pod that uses a copy of the claim. It tolerates what the claim's own pods do, since the
// manifests may have tainted nodes.
func (c claim) podFor(ref trace.Ref, claimName string, spec *corev1.PersistentVolumeClaimSpec) *corev1.Pod {
	const volume = "data"
	container := corev1.Container{Name: "reader", Image: "busybox"}
	if ptr.Deref(spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		container.VolumeDevices = []corev1.VolumeDevice{{Name: volume, DevicePath: "/dev/data"}}
	} else {
		container.VolumeMounts = []corev1.VolumeMount{{Name: volume, MountPath: "/data"}}
	}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName}}
	var tolerations []corev1.Toleration
	for _, user := range c.users {
		tolerations = append(tolerations, fit.PodSpecOf(user.manifest.Object).Tolerations...)
	}
	return &corev1.Pod{ObjectMeta: metaOf(ref), Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{Name: volume, VolumeSource: source}},
		Tolerations: tolerations,
	}}
}

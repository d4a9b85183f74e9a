package life

import (
	"cmp"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/unsimulated"
	"github.com/csisim/csisim/sim/trace"
)

// survey reads a cluster that has come to rest with the manifests.
type survey struct {
	*cluster.Cluster
	manifests []manifest.Object
	pods      []*corev1.Pod
	claims    []*corev1.PersistentVolumeClaim
	workloads []workload

	// These are the actions that have been found, by kind.
	movePod, moveBarePod, scale, recreate, expand, modify, snapshot, clone []action
}

// Survey finds what can be done with manifests, from a cluster that has come to rest with them. That shows the
// defaults, the objects that controllers add, and which objects become ready. All others are left alone.
func Survey(c *cluster.Cluster, manifests []manifest.Object) Application {
	s := &survey{
		Cluster: c, manifests: manifests,
		pods: list[*corev1.Pod](c, names.Pod), claims: list[*corev1.PersistentVolumeClaim](c, names.PVC),
	}
	for _, object := range manifests {
		s.addWorkload(object)
	}
	for _, pvc := range s.claims {
		s.addClaim(pvc)
	}
	kinds := [][]action{s.movePod, s.moveBarePod, s.recreate, s.scale, s.expand, s.snapshot, s.clone, s.modify}
	return Application{
		kinds: slices.DeleteFunc(kinds, func(kind []action) bool { return len(kind) == 0 }), hasPods: len(s.workloads) > 0,
	}
}

// refInManifest is for an object of a namespaced kind.
func refInManifest(kind string, object metav1.Object) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: object.GetName()}
}

func (s *survey) addWorkload(object manifest.Object) {
	w := workload{manifest: object, replicas: 1}
	var selector *metav1.LabelSelector
	switch typed := object.Object.(type) {
	case *corev1.Pod:
		w.ref = refInManifest(names.Pod, typed)
	case *appsv1.StatefulSet:
		w.ref, w.replicas, selector = refInManifest(names.StatefulSet, typed), int(ptr.Deref(typed.Spec.Replicas, 1)), typed.Spec.Selector
	case *appsv1.Deployment:
		w.ref, w.replicas, selector = refInManifest(names.Deployment, typed), int(ptr.Deref(typed.Spec.Replicas, 1)), typed.Spec.Selector
	default:
		return
	}
	if selector != nil {
		w.selector, _ = metav1.LabelSelectorAsSelector(selector) // The API server has accepted it.
	}
	pods := w.pods(s.Cluster)
	if w.ref.Name == "" || len(pods) == 0 || !w.isRunning(s.Cluster) || !unsimulated.UsesStorage(&pods[0].Spec) ||
		slices.ContainsFunc(pods, s.sharesSingleNodeClaim) {
		return
	}
	s.workloads = append(s.workloads, w)
	if w.isBarePod() {
		s.moveBarePod = append(s.moveBarePod, w.move)
	} else {
		s.movePod, s.scale = append(s.movePod, w.move), append(s.scale, w.scale)
	}
}

// sharesSingleNodeClaim reports whether a pod could rightly wait for ever if it came back on another node.
func (s *survey) sharesSingleNodeClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.claims, func(pvc *corev1.PersistentVolumeClaim) bool {
		modes := pvc.Spec.AccessModes
		return uses(pod, pvc) && len(s.podsOf(pvc)) > 1 &&
			!slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
	})
}

func uses(pod *corev1.Pod, pvc *corev1.PersistentVolumeClaim) bool {
	return pod.Namespace == pvc.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == pvc.Name
	})
}

func (s *survey) podsOf(pvc *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool { return !uses(pod, pvc) })
}

func (s *survey) addClaim(pvc *corev1.PersistentVolumeClaim) {
	class := get[*storagev1.StorageClass](s.Cluster, trace.Ref{Kind: names.SC, Name: storagehelpers.GetPersistentVolumeClaimClass(pvc)})
	if class == nil || !s.isProvisioned(pvc) {
		return
	}
	c := claim{
		ref: refTo(names.PVC, pvc), manifest: s.manifestOf(pvc), driver: class.Provisioner,
		waitsForPod: *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer,
	}
	for _, pod := range s.podsOf(pvc) {
		at := slices.IndexFunc(s.workloads, func(w workload) bool { return w.owns(pod) })
		if at < 0 {
			return
		}
		if !slices.ContainsFunc(c.users, func(w workload) bool { return w.ref == s.workloads[at].ref }) {
			c.users = append(c.users, s.workloads[at])
		}
	}
	// What is left is the claim of an ephemeral volume, which comes and goes with its pod, or one with a generated name.
	if c.manifest == nil && len(c.users) == 0 {
		return
	}
	// The copies in the manifests must still be able to get their data, and must not be smaller than their source.
	isSource := s.isSource(pvc)
	if !isSource {
		s.recreate = append(s.recreate, c.recreate)
	}

	// A real driver's volumes cost money, so only a mock's are grown or copied.
	at := slices.IndexFunc(s.Drivers(), func(d *cluster.Driver) bool { return d.Name == c.driver && d.Mock != nil })
	if at < 0 {
		return
	}
	var mock driver.MockConfig
	s.Drivers()[at].Mock.Configure(func(config *driver.MockConfig) { mock = *config })
	if ptr.Deref(class.AllowVolumeExpansion, false) && !isSource && !mock.NoExpand && !mock.OfflineExpansion {
		s.expand = append(s.expand, c.expand)
	}
	for _, attributes := range list[*storagev1.VolumeAttributesClass](s.Cluster, names.VAC) {
		if !mock.NoModify && attributes.DriverName == c.driver && attributes.Name != ptr.Deref(pvc.Spec.VolumeAttributesClassName, "") {
			s.modify = append(s.modify, c.modifyTo(attributes.Name))
		}
	}
	for _, snapshots := range list[*snapshotv1.VolumeSnapshotClass](s.Cluster, names.VSClass) {
		if snapshots.Driver == c.driver {
			c.snapshotClass = cmp.Or(c.snapshotClass, snapshots.Name)
		}
	}
	if !mock.NoSnapshots {
		s.snapshot = append(s.snapshot, c.snapshot)
	}
	if !mock.NoClone {
		s.clone = append(s.clone, c.clone)
	}
}

// isProvisioned reports whether a claim is bound, and will get a new volume from its driver in every run. Where the
// manifests have a PersistentVolume of its class, that depends on the order of steps.
func (s *survey) isProvisioned(pvc *corev1.PersistentVolumeClaim) bool {
	return pvc.Status.Phase == corev1.ClaimBound && !slices.ContainsFunc(s.manifests, func(object manifest.Object) bool {
		pv, ok := object.Object.(*corev1.PersistentVolume)
		return ok && (pv.Name == pvc.Spec.VolumeName ||
			storagehelpers.GetPersistentVolumeClass(pv) == storagehelpers.GetPersistentVolumeClaimClass(pvc))
	})
}

// manifestOf is nil for a claim that a controller has made.
func (s *survey) manifestOf(pvc *corev1.PersistentVolumeClaim) *manifest.Object {
	for i, object := range s.manifests {
		written, ok := object.Object.(*corev1.PersistentVolumeClaim)
		if ok && refInManifest(names.PVC, written) == refTo(names.PVC, pvc) {
			return &s.manifests[i]
		}
	}
	return nil
}

// isSource reports whether the manifests clone a claim or take a snapshot of it.
func (s *survey) isSource(pvc *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(s.claims, func(other *corev1.PersistentVolumeClaim) bool {
		source := other.Spec.DataSource
		return other.Namespace == pvc.Namespace && source != nil && source.Kind == "PersistentVolumeClaim" && source.Name == pvc.Name
	}) || slices.ContainsFunc(list[*snapshotv1.VolumeSnapshot](s.Cluster, names.VS), func(snapshot *snapshotv1.VolumeSnapshot) bool {
		return snapshot.Namespace == pvc.Namespace && ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "") == pvc.Name
	})
}

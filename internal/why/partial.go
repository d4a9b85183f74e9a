package why

import (
	"cmp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/partial"
)

// A partial object is a row of kubectl get, the output of kubectl describe, YAML with parts left out, or a manifest that
// was never stored. An empty field of one proves nothing, so the rules for whole objects do not see it: get and all skip
// it. It is explained only from what it does show.

// IsPartial reports whether an object of a dump may lack fields that it has in the cluster. One that is not marked gives
// itself away by lacking what every stored object in its state has.
func IsPartial(object metav1.Object) bool {
	_, marked := object.GetAnnotations()[partial.FormKey]
	cut := marked || object.GetUID() == "" && object.GetResourceVersion() == ""
	unheld := object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return cut || unheld || o.Namespace == "" || o.Status.Phase == "" || len(o.Spec.Resources.Requests) == 0 ||
			o.Status.Phase == corev1.ClaimBound && o.Spec.VolumeName == ""
	case *corev1.PersistentVolume:
		return cut || unheld || o.Status.Phase == "" || o.Spec.PersistentVolumeSource == corev1.PersistentVolumeSource{} ||
			len(o.Spec.Capacity) == 0 || len(o.Spec.AccessModes) == 0 || o.Spec.PersistentVolumeReclaimPolicy == "" ||
			o.Status.Phase == corev1.VolumeBound && o.Spec.ClaimRef == nil
	case *corev1.Pod:
		return cut || o.Namespace == "" || o.Status.Phase == "" || len(o.Spec.Containers) == 0 ||
			o.Spec.NodeName == "" && (o.Status.Phase == corev1.PodRunning || len(o.Status.ContainerStatuses) > 0)
	case *corev1.Node:
		return cut || len(o.Status.Conditions) == 0
	case *storagev1.VolumeAttachment:
		return cut || unheld || o.Spec.NodeName == "" || o.Spec.Source == storagev1.VolumeAttachmentSource{}
	case *snapshotv1.VolumeSnapshot:
		return cut || unheld || o.Namespace == "" || o.Spec.Source == snapshotv1.VolumeSnapshotSource{}
	case *snapshotv1.VolumeSnapshotContent:
		return cut || unheld || o.Spec.Driver == "" || o.Spec.DeletionPolicy == ""
	case *storagev1.StorageClass:
		return o.Provisioner == ""
	case *storagev1.CSINode, *corev1.Namespace, *coordinationv1.Lease, *batchv1.Job,
		*appsv1.StatefulSet, *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.DaemonSet:
		return cut
	}
	return false
}

// IsPicked reports whether an object of a dump was fetched by its name, so that there may be others of its kind.
func IsPicked(object metav1.Object) bool { return object.GetAnnotations()[partial.PickedKey] != "" }

// shows reports whether a field of an object is known even if it is empty.
func (e *Explainer) shows(object metav1.Object, path string) bool {
	annotations := object.GetAnnotations()
	_, marked := annotations[partial.FormKey]
	// Admission adds a class to a claim's manifest, and nothing to the spec of a volume's.
	_, isVolume := object.(*corev1.PersistentVolume)
	return !marked && (!e.partial[object] || isVolume && !e.stubs[object] && strings.HasPrefix(path, "spec.")) ||
		slices.Contains(strings.Split(annotations[partial.ShownKey], ","), path)
}

// sameNamespace lets a namespace that is not shown match any.
func sameNamespace(a, b string) bool { return a == b || a == "" || b == "" }

// findAll is all with the partial objects.
func findAll[T metav1.Object](e *Explainer, wanted func(T) bool) (objects []T) {
	for _, o := range e.state.Objects {
		if object, is := o.Object.(T); is && wanted(object) {
			objects = append(objects, object)
		}
	}
	return objects
}

// find is get with the partial objects. It finds nothing if the name is ambiguous.
func find[T metav1.Object](e *Explainer, namespace, name string) (object T) {
	found := findAll(e, func(o T) bool { return name != "" && o.GetName() == name && sameNamespace(o.GetNamespace(), namespace) })
	if len(found) == 1 {
		return found[0]
	}
	return object
}

// nameOf is an object's name at the start of a sentence.
func (e *Explainer) nameOf(object metav1.Object) string {
	if e.refs[object].Name == "" {
		return "a " + kindOf(object)
	}
	return e.refs[object].String()
}

// partialStatus is status for a partial object, which counts as settled unless it shows otherwise.
func (e *Explainer) partialStatus(object metav1.Object) (string, bool) {
	if object.GetDeletionTimestamp() != nil {
		if pod, is := object.(*corev1.Pod); is && pod.Spec.NodeName != "" {
			return "is Terminating on " + pod.Spec.NodeName, false
		}
		return "is Terminating", false
	}
	quiet := !slices.ContainsFunc(e.reportsOf(object), func(r report) bool { return r.stage != unrelated || object.GetName() == "" })
	if e.stubs[object] {
		return "is known only from Events", quiet
	}
	switch o := object.(type) {
	case *corev1.Pod:
		if o.Status.Phase != "" {
			text := "is " + string(o.Status.Phase)
			if o.Spec.NodeName != "" {
				text += " on " + o.Spec.NodeName
			}
			return text, quiet && (hasEnded(o) || o.Status.Phase == corev1.PodRunning && !isRestarting(o))
		}
	case *corev1.PersistentVolumeClaim:
		if o.Status.Phase == corev1.ClaimBound && wantsExpansion(o) {
			return "is Bound, and has " + o.Status.Capacity.Storage().String() + " of the " + o.Spec.Resources.Requests.Storage().String() + " asked for", false
		} else if volume := e.grownVolume(o); volume != nil {
			return "is Bound, and has " + o.Status.Capacity.Storage().String() + " of the " + volume.Spec.Capacity.Storage().String() + " of its volume", false
		} else if o.Status.Phase != "" {
			return "is " + string(o.Status.Phase), quiet && o.Status.Phase == corev1.ClaimBound
		}
	case *corev1.PersistentVolume:
		if o.Status.Phase != "" {
			return "is " + string(o.Status.Phase), !isReleased(o)
		}
	case *storagev1.VolumeAttachment:
		volume, node := "its volume", cmp.Or(o.Spec.NodeName, "its node")
		if volumeName(o) != "" {
			volume = volumeRef(volumeName(o)).String()
		}
		if o.Status.Attached {
			return "keeps " + volume + " attached to " + node, quiet
		} else if e.shows(o, "status.attached") || o.Status.AttachError != nil {
			return "has not attached " + volume + " to " + node, false
		}
	case *snapshotv1.VolumeSnapshot:
		if o.Status != nil && o.Status.ReadyToUse != nil || e.shows(o, "status.readyToUse") {
			return snapshotStatus(o)
		}
	case *snapshotv1.VolumeSnapshotContent:
		if contentIsReady(o) {
			return "is ready", quiet
		} else if o.Status != nil && o.Status.ReadyToUse != nil || e.shows(o, "status.readyToUse") {
			return "is not ready", false
		}
	case *corev1.Node:
		if isReady(o) {
			return "is Ready", true
		} else if readyCondition(o).Status != "" {
			return "is NotReady", false
		}
	case *corev1.Namespace:
		if o.Status.Phase == corev1.NamespaceTerminating {
			return "is Terminating", false
		}
	}
	return "is shown without its state", quiet
}

// grownVolume returns a claim's volume if that is larger than the claim has. Binding makes the two equal, so only an
// expansion does that.
func (e *Explainer) grownVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume, has := find[*corev1.PersistentVolume](e, "", claim.Spec.VolumeName), claim.Status.Capacity.Storage()
	if claim.Status.Phase == corev1.ClaimBound && volume != nil && !has.IsZero() && volume.Spec.Capacity.Storage().Cmp(*has) > 0 {
		return volume
	}
	return nil
}

// isRestarting reports whether a container of a Running pod waits.
func isRestarting(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil })
}

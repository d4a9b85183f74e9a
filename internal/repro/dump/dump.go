// Package dump looks up, in the objects that were given beside a log, what the log does not say.
package dump

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/triage"
)

// Dump is some objects, which may lack fields. An empty namespace is one that was not shown.
type Dump []runtime.Object

func first[T runtime.Object](d Dump, matches func(T) bool) (none T) {
	for _, object := range d {
		if typed, ok := object.(T); ok && matches(typed) {
			return typed
		}
	}
	return none
}

func keyOf(object metav1.Object) string {
	return cmp.Or(object.GetNamespace(), "default") + "/" + object.GetName()
}

// isNamed compares an object with a name, either of which may lack the namespace.
func isNamed(object metav1.Object, name string) bool {
	return name != "" && (keyOf(object) == name || object.GetName() == name ||
		object.GetNamespace() == "" && strings.HasSuffix(name, "/"+object.GetName()))
}

// Claim returns the PVC that some names are about, or nil.
func (d Dump) Claim(o triage.Objects) *corev1.PersistentVolumeClaim {
	return first(d, func(claim *corev1.PersistentVolumeClaim) bool {
		// A claim of the same name may have replaced the one in the log.
		if o.UID != "" && claim.UID != "" && o.Snapshot == "" && o.Content == "" && o.Volume == "" {
			return o.UID == string(claim.UID)
		}
		return isNamed(claim, o.Claim) || o.Volume != "" && claim.Spec.VolumeName == o.Volume || o.UID != "" && o.UID == string(claim.UID)
	})
}

func (d Dump) volume(o triage.Objects) *corev1.PersistentVolume {
	return first(d, func(volume *corev1.PersistentVolume) bool {
		return volume.Name == o.Volume || o.UID != "" && strings.HasSuffix(volume.Name, o.UID) ||
			o.Handle != "" && volume.Spec.CSI != nil && volume.Spec.CSI.VolumeHandle == o.Handle
	})
}

// Class returns a StorageClass, or nil.
func (d Dump) Class(name string) *storagev1.StorageClass {
	return first(d, func(class *storagev1.StorageClass) bool { return class.Name == name })
}

// Parameters returns those of a StorageClass that are for the driver. The others refer to Secrets that a script lacks.
func (d Dump) Parameters(class string) map[string]string {
	parameters := map[string]string{}
	if found := d.Class(class); found != nil {
		maps.Copy(parameters, found.Parameters)
	}
	maps.DeleteFunc(parameters, func(key, _ string) bool {
		return strings.HasPrefix(key, "csi.storage.k8s.io/") && key != "csi.storage.k8s.io/fstype"
	})
	return parameters
}

// Complete adds the names of the objects that those in o lead to.
func (d Dump) Complete(o *triage.Objects) {
	if content := first(d, func(c *snapshotv1.VolumeSnapshotContent) bool { return c.Name == o.Content }); content != nil {
		o.Add(triage.Objects{Driver: content.Spec.Driver})
		if ref := content.Spec.VolumeSnapshotRef; ref.Name != "" {
			o.Add(triage.Objects{Snapshot: cmp.Or(ref.Namespace, "default") + "/" + ref.Name})
		}
	}
	if snapshot := d.snapshot(*o); snapshot != nil {
		o.Add(triage.Objects{Snapshot: keyOf(snapshot)})
		if source := snapshot.Spec.Source.PersistentVolumeClaimName; source != nil {
			o.Add(triage.Objects{Claim: cmp.Or(snapshot.Namespace, "default") + "/" + *source})
		}
	}
	if attachment := first(d, func(a *storagev1.VolumeAttachment) bool { return a.Name == o.Attachment }); attachment != nil {
		o.Add(triage.Objects{Volume: volumeOf(attachment), Node: attachment.Spec.NodeName, Driver: attachment.Spec.Attacher})
	}
	// A claim leads to its volume, and a volume to its claim.
	for range 2 {
		if claim := d.Claim(*o); claim != nil {
			o.Add(triage.Objects{Claim: keyOf(claim), Volume: claim.Spec.VolumeName})
			if class := claim.Spec.StorageClassName; class != nil {
				o.Add(triage.Objects{Class: *class})
			}
		}
		if volume := d.volume(*o); volume != nil {
			o.Add(triage.Objects{Volume: volume.Name, Class: volume.Spec.StorageClassName})
			if ref := volume.Spec.ClaimRef; ref != nil && ref.Name != "" {
				o.Add(triage.Objects{Claim: cmp.Or(ref.Namespace, "default") + "/" + ref.Name})
			}
			if source := volume.Spec.CSI; source != nil {
				o.Add(triage.Objects{Driver: source.Driver})
			}
		}
	}
	if class := d.Class(o.Class); class != nil {
		o.Add(triage.Objects{Driver: class.Provisioner})
	}
}

// Pod returns a pod that uses the claim of some names, or nil. If they have a pod's name, it is that pod.
func (d Dump) Pod(o triage.Objects) *corev1.Pod {
	return first(d, func(pod *corev1.Pod) bool {
		if o.Pod != "" {
			return isNamed(pod, o.Pod) || string(pod.UID) == o.Pod
		}
		return slices.ContainsFunc(apiobject.ClaimNames(pod), func(name string) bool {
			return cmp.Or(pod.Namespace, "default")+"/"+name == o.Claim
		})
	})
}

func (d Dump) snapshot(o triage.Objects) *snapshotv1.VolumeSnapshot {
	return first(d, func(s *snapshotv1.VolumeSnapshot) bool {
		return isNamed(s, o.Snapshot) || o.UID != "" && string(s.UID) == o.UID
	})
}

func volumeOf(attachment *storagev1.VolumeAttachment) string {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		return *name
	}
	return ""
}

// Fit gives a claim the size, the access modes, the volume mode and the selector of a dumped one, which may be nil.
func Fit(spec *corev1.PersistentVolumeClaimSpec, dumped *corev1.PersistentVolumeClaim) {
	if dumped == nil {
		return
	}
	for _, sizes := range []corev1.ResourceList{dumped.Status.Capacity, dumped.Spec.Resources.Requests} {
		if size := sizes.Storage(); size.Sign() > 0 {
			spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *size}
			break
		}
	}
	for _, modes := range [][]corev1.PersistentVolumeAccessMode{dumped.Status.AccessModes, dumped.Spec.AccessModes} {
		if len(modes) > 0 {
			spec.AccessModes = modes
		}
	}
	spec.VolumeMode = cmp.Or(dumped.Spec.VolumeMode, spec.VolumeMode)
	// A claim with a selector is bound only to a PV that someone has made for it, and a script provisions its volumes.
	if dumped.Spec.VolumeName == "" {
		spec.Selector = cmp.Or(dumped.Spec.Selector, spec.Selector)
	}
}

// Errors returns the errors that the VolumeAttachments of a volume hold, as the attacher has logged them. They may
// explain a log that only shows another component waiting.
func (d Dump) Errors(o triage.Objects) (entries []podlog.Entry) {
	for _, object := range d {
		attachment, ok := object.(*storagev1.VolumeAttachment)
		if !ok || o.Volume == "" || volumeOf(attachment) != o.Volume {
			continue
		}
		operation, failure := triage.Attach, attachment.Status.AttachError
		if attachment.Status.DetachError != nil {
			operation, failure = triage.Detach, attachment.Status.DetachError
		}
		if failure != nil {
			entries = append(entries, podlog.Entry{Message: "Error processing", Untimed: true, Fields: map[string]string{
				"VolumeAttachment": attachment.Name, "PersistentVolume": o.Volume, "node": attachment.Spec.NodeName,
				"err": fmt.Sprintf("failed to %s: %s", operation, failure.Message),
			}})
		}
	}
	return entries
}

// Package apiobject reads the facts that an API object may keep in one of several fields.
package apiobject

import (
	"cmp"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// ClaimNames returns the names of the claims that a pod uses, those of its ephemeral volumes included.
func ClaimNames(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return names
}

// IsForOneNode reports whether a volume's access modes keep it from being attached to a second node.
func IsForOneNode(volume *corev1.PersistentVolume) bool {
	modes := volume.Spec.AccessModes
	return len(modes) > 0 && !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
}

// SnapshotHandle returns the driver's id of a content's snapshot, whether that was cut for it or existed before, or "".
func SnapshotHandle(content *snapshotv1.VolumeSnapshotContent) string {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return ptr.Deref(cmp.Or(status.SnapshotHandle, content.Spec.Source.SnapshotHandle), "")
}

// LastSeen is when an Event last happened. Those of the newer API, such as the scheduler's, keep that in their series.
func LastSeen(event *corev1.Event) time.Time {
	series := ptr.Deref(event.Series, corev1.EventSeries{})
	return cmp.Or(series.LastObservedTime.Time, event.LastTimestamp.Time, event.FirstTimestamp.Time, event.EventTime.Time)
}

// TimesSeen is how often an Event has happened.
func TimesSeen(event *corev1.Event) int {
	return int(max(ptr.Deref(event.Series, corev1.EventSeries{}).Count, event.Count, 1))
}

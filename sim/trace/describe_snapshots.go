package trace

import (
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func snapshotRef(id string) Ref { return Ref{Kind: "snapshot", Name: id} }

func (e Effect) onSnapshot() bool {
	return e.Op == SnapshotCut || e.Op == SnapshotReady || e.Op == SnapshotDeleted
}

// subject is the volume or snapshot that an effect changes.
func (e Effect) subject() Ref {
	if e.onSnapshot() {
		return snapshotRef(e.Snapshot)
	}
	return volumeRef(e.Volume)
}

// describeSnapshot leaves out the snapshot where the call, which may be nil, names it.
func (e Effect) describeSnapshot(call *Step) string {
	switch {
	case e.Op == SnapshotCut:
		return "cut " + e.subject().String() + labelled(" of volume/", e.Volume)
	case call != nil && e.Op == SnapshotReady:
		return "ready"
	case e.Op == SnapshotReady:
		return e.subject().String() + " is ready"
	case call != nil:
		return "deleted"
	}
	return "deleted " + e.subject().String()
}

// snapshotFacts, like contentFacts, spares its readers the optional fields.
type snapshotFacts struct {
	class, content, size, failure string
	ready                         bool
}

func factsOfSnapshot(snapshot *snapshotv1.VolumeSnapshot) snapshotFacts {
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	return snapshotFacts{
		class: ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, ""), content: ptr.Deref(status.BoundVolumeSnapshotContentName, ""),
		size: quantityText(status.RestoreSize), failure: snapshotError(status.Error), ready: ptr.Deref(status.ReadyToUse, false),
	}
}

type contentFacts struct {
	handle, size, failure string
	ready                 bool
}

func factsOfContent(content *snapshotv1.VolumeSnapshotContent) contentFacts {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return contentFacts{
		handle: ptr.Deref(status.SnapshotHandle, ptr.Deref(content.Spec.Source.SnapshotHandle, "")),
		size:   bytesText(ptr.Deref(status.RestoreSize, 0)), failure: snapshotError(status.Error), ready: ptr.Deref(status.ReadyToUse, false),
	}
}

func snapshotError(failure *snapshotv1.VolumeSnapshotError) string {
	if failure == nil {
		return ""
	}
	return plainError(ptr.Deref(failure.Message, ""))
}

func readiness(ready bool) string {
	if ready {
		return "ready"
	}
	return "not ready"
}

func sourceOfSnapshot(snapshot *snapshotv1.VolumeSnapshot) Ref {
	if claim := snapshot.Spec.Source.PersistentVolumeClaimName; claim != nil {
		return Ref{Kind: "pvc", Namespace: snapshot.Namespace, Name: *claim}
	}
	return Ref{Kind: "vsc", Name: ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "")}
}

func snapshotOf(content *snapshotv1.VolumeSnapshotContent) Ref {
	return Ref{Kind: "vs", Namespace: content.Spec.VolumeSnapshotRef.Namespace, Name: content.Spec.VolumeSnapshotRef.Name}
}

func describeSnapshot(before, after *snapshotv1.VolumeSnapshot) []string {
	was, is := factsOfSnapshot(before), factsOfSnapshot(after)
	phrases := []string{
		setting("class ", was.class, is.class, "no class"), setting("bound to vsc/", was.content, is.content, "names no content"),
		setting("", was.size, is.size, ""), setting("error: ", was.failure, is.failure, "error cleared"),
	}
	if was.ready != is.ready || was.content != is.content {
		phrases = append(phrases, readiness(is.ready))
	}
	return phrases
}

func describeContent(before, after *snapshotv1.VolumeSnapshotContent) []string {
	was, is := factsOfContent(before), factsOfContent(after)
	phrases := []string{
		setting("backed by snapshot/", was.handle, is.handle, "names no snapshot"), setting("", was.size, is.size, ""),
		setting("error: ", was.failure, is.failure, "error cleared"),
		transition("deletion policy ", before.Spec.DeletionPolicy, after.Spec.DeletionPolicy),
	}
	if before.Spec.VolumeSnapshotRef.UID != after.Spec.VolumeSnapshotRef.UID {
		phrases = append(phrases, "bound to "+snapshotOf(after).String())
	}
	if was.ready != is.ready || was.handle != is.handle {
		phrases = append(phrases, readiness(is.ready))
	}
	return append(phrases, difference("mark", marksOf(before), marksOf(after))...)
}

// marksOf gives the annotations by which the sidecar and the controller say what is under way.
func marksOf(content *snapshotv1.VolumeSnapshotContent) (marks []string) {
	for _, mark := range []string{"being-created", "being-deleted"} {
		if metav1.HasAnnotation(content.ObjectMeta, "snapshot.storage.kubernetes.io/volumesnapshot-"+mark) {
			marks = append(marks, mark)
		}
	}
	return marks
}

// repeatsSnapshotError reports whether all that a change did was to save an error, or to save it again.
func repeatsSnapshotError(c Change) bool {
	phrases := append(describeAs(c.Before, c.After, describeSnapshot), describeAs(c.Before, c.After, describeContent)...)
	return len(phrases) == 1 && strings.HasPrefix(phrases[0], "error: ")
}

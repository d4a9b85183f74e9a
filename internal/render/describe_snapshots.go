package render

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
)

func snapshotRef(id string) tracedata.Ref { return tracedata.Ref{Kind: names.Snapshot, Name: id} }

// snapshotFields and contentFields hold the optional fields of the two snapshot kinds as plain values.
type snapshotFields struct {
	class, content, size, failure string
	ready                         bool
}

func fieldsOfSnapshot(snapshot *snapshotv1.VolumeSnapshot) snapshotFields {
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	return snapshotFields{
		class:   ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, ""),
		content: ptr.Deref(status.BoundVolumeSnapshotContentName, ""),
		size:    quantityText(status.RestoreSize),
		failure: snapshotError(status.Error),
		ready:   ptr.Deref(status.ReadyToUse, false),
	}
}

type contentFields struct {
	handle, size, failure string
	ready                 bool
}

func fieldsOfContent(content *snapshotv1.VolumeSnapshotContent) contentFields {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return contentFields{
		handle:  ptr.Deref(status.SnapshotHandle, ptr.Deref(content.Spec.Source.SnapshotHandle, "")),
		size:    bytesText(ptr.Deref(status.RestoreSize, 0)),
		failure: snapshotError(status.Error),
		ready:   ptr.Deref(status.ReadyToUse, false),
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

func sourceOfSnapshot(snapshot *snapshotv1.VolumeSnapshot) tracedata.Ref {
	if claim := snapshot.Spec.Source.PersistentVolumeClaimName; claim != nil {
		return tracedata.Ref{Kind: names.PVC, Namespace: snapshot.Namespace, Name: *claim}
	}
	return tracedata.Ref{Kind: names.VSC, Name: ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "")}
}

func snapshotOf(content *snapshotv1.VolumeSnapshotContent) tracedata.Ref {
	ref := content.Spec.VolumeSnapshotRef
	return tracedata.Ref{Kind: names.VS, Namespace: ref.Namespace, Name: ref.Name}
}

func describeNewSnapshotClass(class *snapshotv1.VolumeSnapshotClass) []string {
	return []string{labelled("driver ", class.Driver), labelled("deletion policy ", string(class.DeletionPolicy))}
}

func describeNewSnapshot(snapshot *snapshotv1.VolumeSnapshot) []string {
	return []string{"of " + sourceOfSnapshot(snapshot).String(), labelled("class ", fieldsOfSnapshot(snapshot).class)}
}

func snapshotState(snapshot *snapshotv1.VolumeSnapshot) []string {
	fields := fieldsOfSnapshot(snapshot)
	return []string{readiness(fields.ready), fields.size}
}

func describeSnapshot(before, after *snapshotv1.VolumeSnapshot) []string {
	was, is := fieldsOfSnapshot(before), fieldsOfSnapshot(after)
	phrases := []string{
		newValue("class ", was.class, is.class, "no class"),
		newValue("bound to vsc/", was.content, is.content, "names no content"),
		newValue("", was.size, is.size, ""), newValue("error: ", was.failure, is.failure, "error cleared"),
	}
	if was.ready != is.ready || was.content != is.content {
		phrases = append(phrases, readiness(is.ready))
	}
	return phrases
}

func describeNewContent(content *snapshotv1.VolumeSnapshotContent) []string {
	return []string{
		labelled("wants a snapshot of volume/", ptr.Deref(content.Spec.Source.VolumeHandle, "")),
		labelled("backed by snapshot/", fieldsOfContent(content).handle),
		"for " + snapshotOf(content).String(),
		labelled("deletion policy ", string(content.Spec.DeletionPolicy)),
	}
}

func contentState(content *snapshotv1.VolumeSnapshotContent) []string {
	fields := fieldsOfContent(content)
	return []string{readiness(fields.ready), fields.size}
}

func describeContent(before, after *snapshotv1.VolumeSnapshotContent) []string {
	was, is := fieldsOfContent(before), fieldsOfContent(after)
	phrases := []string{
		newValue("backed by snapshot/", was.handle, is.handle, "names no snapshot"),
		newValue("", was.size, is.size, ""),
		newValue("error: ", was.failure, is.failure, "error cleared"),
		transition("deletion policy ", before.Spec.DeletionPolicy, after.Spec.DeletionPolicy),
	}
	if before.Spec.VolumeSnapshotRef.UID != after.Spec.VolumeSnapshotRef.UID {
		phrases = append(phrases, "bound to "+snapshotOf(after).String())
	}
	if was.ready != is.ready || was.handle != is.handle {
		phrases = append(phrases, readiness(is.ready))
	}
	return append(phrases, difference("mark", progressAnnotations(before), progressAnnotations(after))...)
}

// progressAnnotations returns the annotations with which the snapshotter and the snapshot controller mark an
// operation in progress.
func progressAnnotations(content *snapshotv1.VolumeSnapshotContent) (marks []string) {
	for _, mark := range []string{"being-created", "being-deleted"} {
		if metav1.HasAnnotation(content.ObjectMeta, "snapshot.storage.kubernetes.io/volumesnapshot-"+mark) {
			marks = append(marks, mark)
		}
	}
	return marks
}

func snapshotHasNewError(was, is *snapshotv1.VolumeSnapshot) bool {
	failure := fieldsOfSnapshot(is).failure
	return failure != "" && failure != fieldsOfSnapshot(was).failure
}

func contentHasNewError(was, is *snapshotv1.VolumeSnapshotContent) bool {
	failure := fieldsOfContent(is).failure
	return failure != "" && failure != fieldsOfContent(was).failure
}

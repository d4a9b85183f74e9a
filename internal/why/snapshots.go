package why

import (
	"cmp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

const snapshotController = "snapshot-controller"

func snapshotRef(namespace, name string) trace.Ref {
	return trace.Ref{Kind: "vs", Namespace: namespace, Name: name}
}

func ownerOf(content *snapshotv1.VolumeSnapshotContent) trace.Ref {
	return snapshotRef(content.Spec.VolumeSnapshotRef.Namespace, content.Spec.VolumeSnapshotRef.Name)
}

func snapshotIsReady(snapshot *snapshotv1.VolumeSnapshot) bool {
	return snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

func contentIsReady(content *snapshotv1.VolumeSnapshotContent) bool {
	return content.Status != nil && ptr.Deref(content.Status.ReadyToUse, false)
}

func snapshotStatus(snapshot *snapshotv1.VolumeSnapshot) (string, bool) {
	if snapshotIsReady(snapshot) {
		return "is ready", true
	}
	return "is not ready", false
}

func (e *Explainer) contentStatus(content *snapshotv1.VolumeSnapshotContent) (string, bool) {
	switch {
	case !contentIsReady(content):
		return "is not ready", false
	case content.Spec.VolumeSnapshotRef.UID != "" && e.snapshotOf(content) == nil:
		return "has outlived " + ownerOf(content).String(), false
	}
	return "is ready, for " + ownerOf(content).String(), true
}

// contentName is known before the snapshot's status has it.
func contentName(snapshot *snapshotv1.VolumeSnapshot) string {
	bound := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).BoundVolumeSnapshotContentName
	return ptr.Deref(cmp.Or(bound, snapshot.Spec.Source.VolumeSnapshotContentName), "snapcontent-"+string(snapshot.UID))
}

// contentOf gives the snapshot's content, if that points back to it.
func (e *Explainer) contentOf(snapshot *snapshotv1.VolumeSnapshot) *snapshotv1.VolumeSnapshotContent {
	if content := get[*snapshotv1.VolumeSnapshotContent](e, "", contentName(snapshot)); content != nil && e.snapshotOf(content) == snapshot {
		return content
	}
	return nil
}

// snapshotOf gives the very snapshot that a content names, not a later one of that name.
func (e *Explainer) snapshotOf(content *snapshotv1.VolumeSnapshotContent) *snapshotv1.VolumeSnapshot {
	owner := content.Spec.VolumeSnapshotRef
	if snapshot := get[*snapshotv1.VolumeSnapshot](e, owner.Namespace, owner.Name); snapshot != nil && (owner.UID == "" || owner.UID == snapshot.UID) {
		return snapshot
	}
	return nil
}

func handleOf(content *snapshotv1.VolumeSnapshotContent) string {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	return ptr.Deref(cmp.Or(status.SnapshotHandle, content.Spec.Source.SnapshotHandle), "")
}

func (e *Explainer) controllerMove(snapshot *snapshotv1.VolumeSnapshot, task string) move {
	m := e.moveOn(snapshot, snapshotController, task, trace.Ref{Kind: "vsc", Name: contentName(snapshot)})
	if claim := snapshot.Spec.Source.PersistentVolumeClaimName; claim != nil {
		m.objects = append(m.objects, claimRef(snapshot.Namespace, *claim))
	}
	return m
}

func (e *Explainer) snapshotterMove(content *snapshotv1.VolumeSnapshotContent, task string, methods ...string) move {
	m := e.sidecarMove(content, content.Spec.Driver, "snapshotter", task)
	uid := string(content.Spec.VolumeSnapshotRef.UID)
	m.calls = func(step *trace.Step) bool {
		name := step.Object.Name
		return slices.Contains(methods, step.Verb) && name != "" && (name == handleOf(content) || uid != "" && strings.HasSuffix(name, uid))
	}
	return m
}

func (e *Explainer) unreadySnapshot(snapshot *snapshotv1.VolumeSnapshot) link {
	ref, content := trace.Ref{Kind: "vsc", Name: contentName(snapshot)}, e.contentOf(snapshot)
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	m := e.controllerMove(snapshot, "create its VolumeSnapshotContent")
	if status.Error != nil {
		m.recorded = ptr.Deref(status.Error.Message, "")
	}
	switch other := get[*snapshotv1.VolumeSnapshotContent](e, "", ref.Name); {
	case content != nil && !contentIsReady(content) && content.DeletionTimestamp == nil:
		return say("it is ready when its content is").because(e.explain(content))
	case content != nil:
		m.task = "bring its status up to date with " + ref.String()
	case other != nil:
		return say("it names %s, which is reserved for another snapshot, %s", ref, ownerOf(other))
	case status.BoundVolumeSnapshotContentName != nil || snapshot.Spec.Source.PersistentVolumeClaimName == nil:
		return say("it names %s", ref).because(e.missing(ref))
	default:
		if cause := e.unusableSource(snapshot); cause != nil {
			return *cause
		}
	}
	return e.awaits(m)
}

// unusableSource says what is wrong with the claim or class that a new snapshot needs, if anything is.
func (e *Explainer) unusableSource(snapshot *snapshotv1.VolumeSnapshot) *link {
	ref := claimRef(snapshot.Namespace, *snapshot.Spec.Source.PersistentVolumeClaimName)
	claim, told := get[*corev1.PersistentVolumeClaim](e, ref.Namespace, ref.Name), say("it is taken of %s, which must be Bound", ref)
	switch {
	case claim == nil:
		return new(told.because(e.missing(ref)))
	case claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, claimAsSource):
		return new(say("it is taken of %s, which is being deleted: no new snapshot may use it", ref))
	case !e.isBound(claim):
		return new(told.because(e.explain(claim)))
	case e.volumeOf(claim) == nil:
		return nil
	case e.volumeOf(claim).Spec.CSI == nil:
		return new(say("it is taken of %s, whose volume is not a CSI volume", ref))
	}
	if name := snapshot.Spec.VolumeSnapshotClassName; name != nil {
		if get[*snapshotv1.VolumeSnapshotClass](e, "", *name) == nil {
			return new(say("no snapshot is taken without its VolumeSnapshotClass").because(e.missing(trace.Ref{Kind: "vsclass", Name: *name})))
		}
		return nil
	}
	driver := driverOf(e.volumeOf(claim))
	defaults := all(e, func(class *snapshotv1.VolumeSnapshotClass) bool {
		return class.Driver == driver && class.Annotations["snapshot.storage.kubernetes.io/is-default-class"] == "true"
	})
	if len(defaults) != 1 {
		return new(say("it names no class, and %s needs exactly one default VolumeSnapshotClass, not %d", driver, len(defaults)))
	}
	return nil
}

func (e *Explainer) unsettledContent(content *snapshotv1.VolumeSnapshotContent) link {
	if contentIsReady(content) {
		return say("its deletion policy is %s, and nothing deletes a content whose snapshot has gone: that is left to you", content.Spec.DeletionPolicy)
	}
	return e.awaits(e.cutting(content))
}

// cutting is the snapshotter's move on a content that is not ready.
func (e *Explainer) cutting(content *snapshotv1.VolumeSnapshotContent) move {
	m := e.snapshotterMove(content, "have the driver cut the snapshot", "CreateSnapshot", "ListSnapshots")
	if handle := handleOf(content); handle != "" {
		m.task = "hear from the driver that snapshot/" + handle + " is ready"
		if content.Status != nil {
			m.timer = "the driver last said that it is not, and is asked again after a back-off"
		}
	}
	if content.Status != nil && content.Status.Error != nil {
		m.recorded = ptr.Deref(content.Status.Error.Message, "")
	}
	return m
}

// restoredFrom names the snapshot that a claim is restored from.
func restoredFrom(claim *corev1.PersistentVolumeClaim) string {
	if source := claim.Spec.DataSource; source != nil && source.Kind == "VolumeSnapshot" {
		return source.Name
	}
	return ""
}

// unusableSnapshot says what keeps a claim from being restored, if its snapshot does.
func (e *Explainer) unusableSnapshot(claim *corev1.PersistentVolumeClaim) *link {
	ref := snapshotRef(claim.Namespace, restoredFrom(claim))
	snapshot := get[*snapshotv1.VolumeSnapshot](e, ref.Namespace, ref.Name)
	told := say("it is restored from %s, which must be ready and not being deleted", ref)
	switch {
	case snapshot == nil:
		return new(told.because(e.missing(ref)))
	// A restore that has begun goes on.
	case !snapshotIsReady(snapshot), snapshot.DeletionTimestamp != nil && !slices.Contains(snapshot.Finalizers, snapshotInRestore):
		return new(told.because(e.explain(snapshot)))
	}
	if size, wanted := snapshot.Status.RestoreSize, claim.Spec.Resources.Requests.Storage(); size != nil && wanted.Cmp(*size) < 0 {
		return new(say("it asks for %s, and %s needs %s", wanted, ref, new(size.DeepCopy())))
	}
	return nil
}

package why

import (
	"cmp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func snapshotRef(namespace, name string) trace.Ref {
	return trace.Ref{Kind: names.VS, Namespace: namespace, Name: name}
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
	case content.Spec.VolumeSnapshotRef.UID != "" && e.snapshotOf(content) == nil && e.includes(names.VS, content.Spec.VolumeSnapshotRef.Namespace):
		return "has outlived " + ownerOf(content).String(), false
	}
	return "is ready, for " + ownerOf(content).String(), true
}

// contentName returns the name of the snapshot's content, which can be derived before the status has it.
func contentName(snapshot *snapshotv1.VolumeSnapshot) string {
	bound := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).BoundVolumeSnapshotContentName
	return ptr.Deref(cmp.Or(bound, snapshot.Spec.Source.VolumeSnapshotContentName), "snapcontent-"+string(snapshot.UID))
}

// contentOf returns the snapshot's content, if that points back to it.
func (e *Explainer) contentOf(snapshot *snapshotv1.VolumeSnapshot) *snapshotv1.VolumeSnapshotContent {
	if content := get[*snapshotv1.VolumeSnapshotContent](e, "", contentName(snapshot)); content != nil &&
		e.snapshotOf(content) == snapshot {
		return content
	}
	return nil
}

// snapshotOf returns the snapshot that a content names, but not a later one of the same name.
func (e *Explainer) snapshotOf(content *snapshotv1.VolumeSnapshotContent) *snapshotv1.VolumeSnapshot {
	owner := content.Spec.VolumeSnapshotRef
	if snapshot := get[*snapshotv1.VolumeSnapshot](e, owner.Namespace, owner.Name); snapshot != nil &&
		(owner.UID == "" || owner.UID == snapshot.UID) {
		return snapshot
	}
	return nil
}

func (e *Explainer) snapshotControllerAction(snapshot *snapshotv1.VolumeSnapshot, task string) action {
	act := e.controllerAction(snapshot, names.SnapshotController, task, trace.Ref{Kind: names.VSC, Name: contentName(snapshot)})
	if claim := snapshot.Spec.Source.PersistentVolumeClaimName; claim != nil {
		act.objects = append(act.objects, claimRef(snapshot.Namespace, *claim))
	}
	return act
}

func (e *Explainer) snapshotterAction(content *snapshotv1.VolumeSnapshotContent, task string, methods ...string) action {
	act := e.sidecarAction(content, content.Spec.Driver, names.Snapshotter, task)
	uid := string(content.Spec.VolumeSnapshotRef.UID)
	act.calls = func(step *trace.Step) bool {
		name := step.Object.Name
		return slices.Contains(methods, step.Verb) && name != "" &&
			(name == apiobject.SnapshotHandle(content) || uid != "" && strings.HasSuffix(name, uid))
	}
	return act
}

func (e *Explainer) unreadySnapshot(snapshot *snapshotv1.VolumeSnapshot) fact {
	ref, content := trace.Ref{Kind: names.VSC, Name: contentName(snapshot)}, e.contentOf(snapshot)
	status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
	act := e.snapshotControllerAction(snapshot, "create its VolumeSnapshotContent")
	if status.Error != nil {
		act.statusError = ptr.Deref(status.Error.Message, "")
	}
	switch other := get[*snapshotv1.VolumeSnapshotContent](e, "", ref.Name); {
	case content != nil && !contentIsReady(content) && content.DeletionTimestamp == nil:
		return factf("it is ready when its content is").because(e.explain(content))
	case content != nil:
		act.task = "bring its status up to date with " + ref.String()
	case other != nil:
		return factf("it names %s, which is reserved for another snapshot, %s", ref, ownerOf(other))
	case status.BoundVolumeSnapshotContentName != nil || snapshot.Spec.Source.PersistentVolumeClaimName == nil:
		return factf("it names %s", ref).because(e.missing(ref))
	case snapshot.Status == nil && e.state.Dump != nil && len(e.events[snapshot]) == 0:
		// The snapshot controller writes a status even if it fails.
		return factf("the dump has no status for it, as if no snapshot controller had worked on it").because(e.whereToLook(act))
	default:
		if cause := e.unusableSource(snapshot); cause != nil {
			return *cause
		}
	}
	return e.awaits(act)
}

// unusableSource says what is wrong with the claim or class that a new snapshot needs, if anything is.
func (e *Explainer) unusableSource(snapshot *snapshotv1.VolumeSnapshot) *fact {
	ref := claimRef(snapshot.Namespace, *snapshot.Spec.Source.PersistentVolumeClaimName)
	claim, head := get[*corev1.PersistentVolumeClaim](e, ref.Namespace,
		ref.Name), factf("it is taken of %s, which must be Bound", ref)
	switch {
	case claim == nil:
		return new(head.because(e.missing(ref)))
	case claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, claimAsSource):
		return new(factf("it is taken of %s, which is being deleted: no new snapshot may use it", ref))
	case !e.isBound(claim):
		return new(head.because(e.explain(claim)))
	case e.volumeOf(claim) == nil:
		return nil
	case e.volumeOf(claim).Spec.CSI == nil:
		return new(factf("it is taken of %s, whose volume is not a CSI volume", ref))
	}
	if name := snapshot.Spec.VolumeSnapshotClassName; name != nil {
		if get[*snapshotv1.VolumeSnapshotClass](e, "", *name) == nil {
			return new(factf("no snapshot is taken without its VolumeSnapshotClass").
				because(e.missing(trace.Ref{Kind: names.VSClass, Name: *name})))
		}
		return nil
	}
	driver := driverOf(e.volumeOf(claim))
	defaults := all(e, func(class *snapshotv1.VolumeSnapshotClass) bool {
		return class.Driver == driver && class.Annotations["snapshot.storage.kubernetes.io/is-default-class"] == "true"
	})
	if len(defaults) == 0 && !e.includes(names.VSClass, "") {
		return nil
	} else if len(defaults) != 1 {
		return new(factf("it names no class, and %s needs exactly one default VolumeSnapshotClass, not %d",
			driver, len(defaults)).blockedBy(e.blocker(NoSnapshotClass, snapshot)))
	}
	return nil
}

func (e *Explainer) unsettledContent(content *snapshotv1.VolumeSnapshotContent) fact {
	if contentIsReady(content) {
		return factf("its deletion policy is %s, and nothing deletes a content whose snapshot has gone: that is left to you",
			content.Spec.DeletionPolicy).blockedBy(e.blocker(OrphanedContent, content))
	}
	return e.awaits(e.snapshotCreation(content))
}

// snapshotCreation is the snapshotter's action on a content that is not ready.
func (e *Explainer) snapshotCreation(content *snapshotv1.VolumeSnapshotContent) action {
	act := e.snapshotterAction(content, "have the driver cut the snapshot", "CreateSnapshot", "ListSnapshots")
	if handle := apiobject.SnapshotHandle(content); handle != "" {
		act.task = "hear from the driver that snapshot/" + handle + " is ready"
		if content.Status != nil {
			act.idleReason = "the driver last said that it is not, and is asked again after a back-off"
		}
	}
	if content.Status != nil && content.Status.Error != nil {
		act.statusError = ptr.Deref(content.Status.Error.Message, "")
	}
	return act
}

// restoredFrom names the snapshot that a claim is restored from.
func restoredFrom(claim *corev1.PersistentVolumeClaim) string {
	if source := claim.Spec.DataSource; source != nil && source.Kind == "VolumeSnapshot" {
		return source.Name
	}
	return ""
}

// unusableSnapshot says what keeps a claim from being restored, if its snapshot does.
func (e *Explainer) unusableSnapshot(claim *corev1.PersistentVolumeClaim) *fact {
	ref := snapshotRef(claim.Namespace, restoredFrom(claim))
	snapshot := get[*snapshotv1.VolumeSnapshot](e, ref.Namespace, ref.Name)
	head := factf("it is restored from %s, which must be ready and not being deleted", ref)
	switch {
	case snapshot == nil:
		return new(head.because(e.missing(ref)))
	// A restore that has begun continues even if the snapshot is deleted.
	case !snapshotIsReady(snapshot),
		snapshot.DeletionTimestamp != nil && !slices.Contains(snapshot.Finalizers, snapshotInRestore):
		return new(head.because(e.explain(snapshot)))
	}
	if size, wanted := snapshot.Status.RestoreSize, claim.Spec.Resources.Requests.Storage(); size != nil &&
		wanted.Cmp(*size) < 0 {
		return new(factf("it asks for %s, and %s needs %s", wanted, ref, new(size.DeepCopy())))
	}
	return nil
}

package why

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// terminating gives a link for each thing that keeps a deleted object in the store.
func (e *Explainer) terminating(object metav1.Object) (causes []link) {
	switch o := object.(type) {
	case *corev1.Pod:
		if grace := o.DeletionGracePeriodSeconds; grace == nil || *grace > 0 || len(o.Finalizers) == 0 {
			causes = append(causes, e.unfinishedPod(o))
		}
	case *corev1.Namespace:
		if len(o.Spec.Finalizers) > 0 {
			causes = append(causes, e.namespaceContents(o))
		}
	}
	for _, finalizer := range object.GetFinalizers() {
		causes = append(causes, e.finalizer(object, finalizer))
	}
	return causes
}

func (e *Explainer) finalizer(object metav1.Object, name string) link {
	removal := "remove finalizer " + name
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		switch name {
		case "kubernetes.io/pvc-protection":
			return e.claimProtection(o, name)
		case "provisioner.storage.kubernetes.io/cloning-protection":
			return e.cloningProtection(o, name)
		case claimAsSource:
			return e.snapshotProtection(o)
		}
	case *snapshotv1.VolumeSnapshot:
		if name == snapshotAsSource || name == snapshotBound || name == snapshotInRestore {
			return e.snapshotFinalizer(o, name)
		}
	case *snapshotv1.VolumeSnapshotContent:
		if name == contentBound {
			return e.contentFinalizer(o)
		}
	case *storagev1.VolumeAttributesClass:
		if name == "kubernetes.io/vac-protection" {
			return e.attributesProtection(o, name)
		}
	case *corev1.PersistentVolume:
		switch {
		case name == "kubernetes.io/pv-protection":
			return e.untilReleased(o, name, func() link { return e.awaits(e.moveOn(o, "pv-protection", removal)) })
		case name == storagehelpers.PVDeletionProtectionFinalizer:
			return e.untilReleased(o, name, func() link { return e.reclaimFinalizer(o, name) })
		case name == storagehelpers.PVDeletionInTreeProtectionFinalizer:
			return e.untilReleased(o, name, func() link { return e.awaits(e.moveOn(o, "binder", removal)) })
		case strings.HasPrefix(name, "external-attacher/"):
			if attachments := e.attachmentsOf(o); len(attachments) > 0 {
				return say("finalizer %s stays while the volume has a VolumeAttachment", name).because(each(attachments, e.attachmentStays)...)
			}
			return e.unlessUnseen("va", "", "finalizer "+name+" stays while the volume has a VolumeAttachment", e.awaits(e.sidecarMove(o, driverOf(o), "attacher", removal)))
		}
	case *storagev1.VolumeAttachment:
		if strings.HasPrefix(name, "external-attacher/") {
			return e.detaching(o)
		}
	}
	switch name {
	case metav1.FinalizerDeleteDependents:
		blocking := slices.DeleteFunc(e.dependents(object), func(dependent metav1.Object) bool {
			return !slices.ContainsFunc(dependent.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return owner.UID == object.GetUID() && owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion
			})
		})
		if len(blocking) > 0 {
			return say("finalizer %s stays until what it owns is gone", name).because(each(blocking, e.doomed)...)
		}
		fallthrough
	case metav1.FinalizerOrphanDependents:
		return e.awaits(e.moveOn(object, "workloads", removal))
	}
	return e.foreignFinalizer(object, name)
}

func (e *Explainer) foreignFinalizer(object metav1.Object, name string) link {
	told := say("finalizer %s is not one of the storage controllers': whoever added it must remove it", name)
	adder := e.lastChange(e.refs[object], func(before, after metav1.Object) bool {
		return after != nil && slices.Contains(after.GetFinalizers(), name) && (before == nil || !slices.Contains(before.GetFinalizers(), name))
	})
	// Whoever created the object may have copied it from elsewhere.
	if adder == nil || adder.Verb == "create" {
		return told
	}
	added := say("%s added it at %v", adder.Process, clock(adder.Time))
	if _, isProcess := e.state.Running[adder.Process]; isProcess {
		added = added.because(e.awaits(e.moveOn(object, adder.Process, "remove it")))
	}
	return told.because(added)
}

func (e *Explainer) namespaceContents(namespace *corev1.Namespace) link {
	var contents []metav1.Object
	for _, o := range e.state.Objects {
		if o.GetNamespace() == namespace.Name && kindOf(o.Object) != "Event" {
			contents = append(contents, o.Object)
		}
	}
	if len(contents) == 0 {
		m := e.moveOn(namespace, "workloads", "finalize the empty namespace")
		m.timer = "it looks at a deleted namespace on a timer"
		return e.awaits(m)
	}
	return say("a namespace goes only when it is empty").because(each(contents, e.doomed)...)
}

// doomed explains an object that must go with its owner or namespace.
func (e *Explainer) doomed(object metav1.Object) link {
	if object.GetDeletionTimestamp() != nil {
		return e.explain(object)
	}
	return e.awaits(e.moveOn(object, "workloads", "delete "+e.refs[object].String()))
}

func (e *Explainer) dependents(owner metav1.Object) (owned []metav1.Object) {
	for _, o := range e.state.Objects {
		if slices.ContainsFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() }) {
			owned = append(owned, o.Object)
		}
	}
	return owned
}

// missing tells who removed an object, or else what its name may have been meant to be.
func (e *Explainer) missing(pattern trace.Ref) link {
	if pattern.Name == "" {
		return say("there is no %s", pattern)
	}
	for i := len(e.state.Trace) - 1; i >= 0; i-- {
		for _, change := range e.state.Trace[i].Changes {
			if change.After == nil && pattern.Matches(change.Object) {
				return e.gone(change.Object, &e.state.Trace[i])
			}
		}
	}
	if unknown := e.notInDump(pattern); unknown != "" {
		return say("%s", unknown)
	}
	var names []string
	for _, o := range e.state.Objects {
		if o.Ref.Kind == pattern.Kind && o.Ref.Name == pattern.Name {
			return say("%s does not exist, but %s does, in another namespace", pattern, o.Ref)
		} else if o.Ref.Kind == pattern.Kind {
			names = append(names, o.Ref.Name)
		}
	}
	if e.state.Dump != nil {
		// Real names are generated, so a similar one is no misspelling.
		return say("%s does not exist, going by the dump", pattern)
	}
	return say("%s does not exist%s", pattern, suggest.DidYouMean(pattern.Name, names))
}

func (e *Explainer) gone(ref trace.Ref, removal *trace.Step) link {
	deletion := cmp.Or(e.lastChange(ref, func(before, after metav1.Object) bool {
		return before != nil && before.GetDeletionTimestamp() == nil && (after == nil || after.GetDeletionTimestamp() != nil)
	}), removal)
	told := say("%s is gone: %s deleted it at %v", ref, deletion.Process, clock(deletion.Time))
	switch {
	case deletion == removal:
		return told
	case removal.Verb == "delete":
		return told.because(say("%s finished the deletion at %v", removal.Process, clock(removal.Time)))
	}
	return told.because(say("%s removed its last finalizer at %v", removal.Process, clock(removal.Time)))
}

// lastChange finds the latest step that changed an object in some way. Before or after may be nil.
func (e *Explainer) lastChange(ref trace.Ref, wanted func(before, after metav1.Object) bool) *trace.Step {
	for _, step := range slices.Backward(e.changes[ref]) {
		for _, change := range step.Changes {
			before, _ := change.Before.(metav1.Object)
			after, _ := change.After.(metav1.Object)
			if change.Object == ref && wanted(before, after) {
				return step
			}
		}
	}
	return nil
}

// kindOf goes by the Go type, since typed objects leave their kind field empty.
func kindOf(object metav1.Object) string { return reflect.TypeOf(object).Elem().Name() }

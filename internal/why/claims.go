package why

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/sim/trace"
)

func (e *Explainer) claimStatus(claim *corev1.PersistentVolumeClaim) (string, bool) {
	if claim.Status.Phase == corev1.ClaimBound {
		return "is Bound to " + volumeRef(claim.Spec.VolumeName).String() + shortfall(claim), e.isBound(claim) && shortfall(claim) == ""
	}
	return "is " + string(cmp.Or(claim.Status.Phase, corev1.ClaimPending)), false
}

// isBound is enough for a claim's users, who do not wait for an expansion or a modification.
func (e *Explainer) isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && (e.volumeOf(claim) != nil || !e.sees("pv", ""))
}

func (e *Explainer) volumeOf(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	return get[*corev1.PersistentVolume](e, "", claim.Spec.VolumeName)
}

func (e *Explainer) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return get[*storagev1.StorageClass](e, "", storagehelpers.GetPersistentVolumeClaimClass(claim))
}

func (e *Explainer) unboundClaim(claim *corev1.PersistentVolumeClaim) []link {
	if claim.Spec.VolumeName != "" {
		return []link{e.namedVolume(claim)}
	}
	if claim.Status.Phase == corev1.ClaimLost {
		return []link{say("it was bound once, and its spec.volumeName is now empty; a claim is never given a second volume")}
	}
	if volume := e.volumeFor(claim); volume != nil {
		return []link{e.binding(claim, volume)}
	}
	if e.awaitsConsumer(claim) {
		return []link{e.consumer(claim)}
	}
	class := e.classOf(claim)
	if driver := claim.Annotations[storagehelpers.AnnStorageProvisioner]; class == nil && driver != "" && !e.sees("sc", "") {
		class = &storagev1.StorageClass{Provisioner: driver}
	}
	if class == nil {
		return e.classless(claim)
	}
	if class.Provisioner == storagehelpers.NotSupportedProvisioner {
		return []link{say("%s makes no volumes: its provisioner is %s", e.refs[class], class.Provisioner), e.nearMisses(claim)}
	}
	return e.provisioning(claim, class)
}

func (e *Explainer) binding(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) link {
	m := e.moveOn(claim, "binder", "bind it to "+e.refs[volume].String(), e.refs[volume])
	m.timer = "it looks at waiting claims again every 15s"
	return e.awaits(m)
}

func (e *Explainer) namedVolume(claim *corev1.PersistentVolumeClaim) link {
	volume := e.volumeOf(claim)
	names := say("its spec.volumeName ties it to %s and no other volume", volumeRef(claim.Spec.VolumeName))
	switch {
	case volume == nil:
		return names.because(e.missing(volumeRef(claim.Spec.VolumeName)))
	case storagehelpers.IsVolumeBoundToClaim(volume, claim):
		return e.binding(claim, volume)
	}
	// Naming a volume overrides the selector, and a claim that was bound takes its volume back unchecked.
	unselective := claim.DeepCopy()
	unselective.Spec.Selector = nil
	if reasons := mismatches(unselective, volume); len(reasons) > 0 && (claim.Status.Phase != corev1.ClaimLost || volume.Spec.ClaimRef != nil) {
		return names.because(say("%s %s", e.refs[volume], strings.Join(reasons, ", and ")))
	}
	return e.binding(claim, volume)
}

func (e *Explainer) classless(claim *corev1.PersistentVolumeClaim) []link {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	defaults := all(e, func(class *storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
	})
	unmade := say("no volume is made for it: it names no class, and no StorageClass is the default")
	switch {
	case name != "" && !e.sees("sc", ""):
		return []link{say("what comes next depends on its StorageClass").because(e.missing(trace.Ref{Kind: "sc", Name: name}))}
	case name != "":
		unmade = say("no volume is made for it without its StorageClass").because(e.missing(trace.Ref{Kind: "sc", Name: name}))
	case storagehelpers.PersistentVolumeClaimHasClass(claim):
		unmade = say(`no volume is made for it: storageClassName "" asks for an existing volume with no class`)
	case len(defaults) > 0:
		m := e.moveOn(claim, "binder", "give it the default class")
		m.timer = "it looks at waiting claims again every 15s"
		return []link{e.awaits(m)}
	}
	return []link{unmade, e.nearMisses(claim)}
}

func (e *Explainer) isDelayed(claim *corev1.PersistentVolumeClaim) bool {
	class := e.classOf(claim)
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// awaitsConsumer reports whether the claim waits for the scheduler, and not the scheduler for it.
func (e *Explainer) awaitsConsumer(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && e.isDelayed(claim) && !storagehelpers.IsDelayBindingProvisioning(claim) && e.volumeFor(claim) == nil
}

func (e *Explainer) consumer(claim *corev1.PersistentVolumeClaim) link {
	told := say("%s is WaitForFirstConsumer: the claim gets a volume once the scheduler picks a node for its pod", e.refs[e.classOf(claim)])
	pods := slices.DeleteFunc(e.podsUsing(claim), hasEnded)
	if len(pods) == 0 {
		return told.because(e.unlessUnseen("pod", claim.Namespace, "it takes a pod that can be scheduled", say("no pod uses the claim")))
	}
	return told.because(each(pods, func(pod *corev1.Pod) link {
		if pod.Spec.NodeName != "" {
			return say("%s is on %s without the scheduler having chosen a volume, as happens when spec.nodeName is set by hand", e.refs[pod], pod.Spec.NodeName)
		}
		return e.explain(pod)
	})...)
}

func (e *Explainer) provisioning(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) []link {
	driver := claim.Annotations[storagehelpers.AnnStorageProvisioner]
	if driver == "" {
		driver = claim.Annotations[storagehelpers.AnnBetaStorageProvisioner]
	}
	if _, installed := e.state.Drivers[class.Provisioner]; driver == "" && (installed || e.state.Drivers == nil) {
		return []link{e.awaits(e.moveOn(claim, "binder", "ask "+class.Provisioner+" for a volume"))}
	}
	name := "pvc-" + string(claim.UID)
	m := e.sidecarMove(claim, cmp.Or(driver, class.Provisioner), "provisioner", "make a volume for it and save the PersistentVolume", volumeRef(name))
	m.calls = func(step *trace.Step) bool {
		return step.Verb == "CreateVolume" && strings.HasSuffix(step.Object.Name, string(claim.UID))
	}
	m.warnings = []string{"ProvisioningFailed"}
	if source := e.dataSource(claim, m); source != nil {
		return []link{*source}
	}
	if node := claim.Annotations[storagehelpers.AnnSelectedNode]; node != "" && get[*corev1.Node](e, "", node) == nil && e.sees("node", "") {
		return []link{say("the scheduler chose %s for its volume", node).because(e.missing(trace.Ref{Kind: "node", Name: node}))}
	}
	if e.isAbsent(m.process) {
		return []link{say("%s leaves making the volume to %s", e.refs[class], class.Provisioner).because(e.obstacles(m)...)}
	}
	return []link{e.awaits(m)}
}

// dataSource says what is wrong with the claim's source, if anything is.
func (e *Explainer) dataSource(claim *corev1.PersistentVolumeClaim, m move) *link {
	if restoredFrom(claim) != "" {
		return e.unusableSnapshot(claim)
	}
	name := sourceOf(claim)
	if name == "" {
		if source := claim.Spec.DataSourceRef; source != nil {
			return new(say("its data comes from %s %s, and populators are not simulated", source.Kind, source.Name).because(e.lastWarning(m)...))
		}
		return nil
	}
	told := say("it is a clone of %s, which must be Bound and not being deleted", claimRef(claim.Namespace, name))
	source := get[*corev1.PersistentVolumeClaim](e, claim.Namespace, name)
	if source == nil {
		return new(told.because(e.missing(claimRef(claim.Namespace, name))))
	}
	if !e.isBound(source) || source.DeletionTimestamp != nil {
		return new(told.because(e.explain(source)))
	}
	return nil
}

// sourceOf names the claim that a claim is a clone of.
func sourceOf(claim *corev1.PersistentVolumeClaim) string {
	if source := claim.Spec.DataSource; source != nil && source.Kind == "PersistentVolumeClaim" {
		return source.Name
	}
	return ""
}

func (e *Explainer) claimProtection(claim *corev1.PersistentVolumeClaim, finalizer string) link {
	users := slices.DeleteFunc(e.podsUsing(claim), func(pod *corev1.Pod) bool {
		// A pod that only finalizers keep lets go of the claims that it owns.
		shutDown := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
		return pod.Spec.NodeName == "" || shutDown && isOwnedBy(claim, pod)
	})
	if len(users) == 0 {
		return e.unlessUnseen("pod", claim.Namespace, "finalizer "+finalizer+" stays while a pod uses the claim",
			e.awaits(e.moveOn(claim, "pvc-protection", "remove finalizer "+finalizer+", though no pod uses the claim")))
	}
	return say("finalizer %s stays while it is used by %s", finalizer, list(e, users)).
		because(each(users, func(pod *corev1.Pod) link { return e.stays(pod) })...)
}

func (e *Explainer) cloningProtection(claim *corev1.PersistentVolumeClaim, finalizer string) link {
	clones := all(e, func(clone *corev1.PersistentVolumeClaim) bool {
		return clone.Namespace == claim.Namespace && sourceOf(clone) == claim.Name && clone.Status.Phase == corev1.ClaimPending
	})
	if len(clones) == 0 {
		return e.awaits(e.sidecarMove(claim, driverOf(e.volumeOf(claim)), "provisioner", "remove finalizer "+finalizer))
	}
	return say("finalizer %s stays while a clone of it is Pending", finalizer).
		because(each(clones, func(clone *corev1.PersistentVolumeClaim) link { return e.explain(clone) })...)
}

package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim/trace"
)

// harm ranks remedies by the worst that they can do.
type harm int

const (
	harmless harm = iota
	// disrupts stops a pod or changes who may use a volume.
	disrupts
	// leaks leaves a disk or a snapshot that Kubernetes no longer knows.
	leaks
	// fences is safe only if a machine really is off.
	fences
	// corrupts can let two writers at one volume.
	corrupts
	losesData
)

type remedy struct {
	title string
	steps []step
	harm  harm
	// destroys completes "Destroys:".
	destroys string
	// repairs has the CSI methods that work again once the remedy has been applied.
	repairs []string
	// statesDeletion is set if destroys already says what becomes of data that is waiting to be deleted.
	statesDeletion bool
	// decides is the volume of which the remedy itself says whether it is kept.
	decides trace.Ref
	// untried is set for advice that is not meant to free the object.
	untried bool
}

const restartedDriver = "nothing, unless the driver serves FUSE mounts from that pod, which then break"

// maxRemedies keeps the answer short. The ones that are left out are the most harmful.
const maxRemedies = 6

// remediesFor returns the remedies for whatever blocks an object, the safest first.
func (d *dump) remediesFor(stuck why.Stuck) (remedies []remedy) {
	for _, blocker := range stuck.Blockers {
		remedies = append(remedies, d.remediesOf(blocker, stuck)...)
	}
	remedies = unique(remedies, func(r remedy) string { return r.title })
	for i := range remedies {
		d.keepOtherDisks(&remedies[i])
	}
	slices.SortStableFunc(remedies, func(a, b remedy) int { return cmp.Compare(a.harm, b.harm) })
	onlyDrastic := len(remedies) > 0 && remedies[0].harm >= leaks
	remedies = d.warnOfDeletions(remedies, stuck)
	if onlyDrastic && !stuck.CauseFound {
		remedies = slices.Insert(remedies, 0, remedy{title: "Find the cause first, with the commands above. What follows only hides it.", destroys: "nothing", untried: true})
	}
	return remedies[:min(len(remedies), maxRemedies)]
}

func (d *dump) remediesOf(b why.Blocker, stuck why.Stuck) []remedy {
	switch b.Type {
	case why.CallFails:
		return repairCalls(stuck)
	case why.CallHangs:
		return []remedy{{title: "Find in the driver's log what the call waits for, often a storage system that it cannot reach, and fix that. If the call still hangs, restart the driver's pod.",
			steps: []step{withoutEffect("kubectl delete pod/DRIVER_POD -n DRIVER_NAMESPACE")}, repairs: []string{b.Method}, destroys: restartedDriver}}
	case why.Silent:
		if slices.ContainsFunc(stuck.Blockers, func(other why.Blocker) bool { return other.Type == why.CallFails && other.Role == b.Role }) {
			return nil
		}
		return wakeProcess(b)
	case why.Unregistered:
		return []remedy{{title: fmt.Sprintf("Get the node pod of %s running on %s: its DaemonSet must select that node and tolerate its taints. If it runs, restart it, so that it registers again.",
			cmp.Or(b.Driver, "the driver"), cmp.Or(b.Node, "the node")),
			steps:    []step{byHand("kubectl get daemonset -A -o wide"), byHand("kubectl delete pod/DRIVER_POD -n DRIVER_NAMESPACE")},
			destroys: restartedDriver}}
	case why.Finalizers:
		return d.removeFinalizers(b.Object, stuck)
	case why.UsesDeletedClaim:
		return d.releaseClaim(b)
	case why.UnreadySnapshot:
		volume, policy := d.volumeOf(b.Other)
		return lettingGo("Give up on "+display(b.Object)+", so that "+display(b.Other)+" goes", volume, policy, "; there will be no snapshot", remove(b.Object))
	case why.BoundToClaim:
		return d.deleteClaimOf(b)
	case why.HoldsVolume:
		return d.stopHolder(b, stuck)
	case why.LostNode:
		return lostNode(b.Object.Name)
	case why.TerminatingPod:
		return []remedy{{title: "Remove " + display(b.Object) + " without waiting for its kubelet. This does not unmount or detach anything.",
			steps: []step{removeByForce(b.Object)}, harm: corrupts,
			destroys: "data, if its containers still run: a replacement may then write to the same volume"}}
	case why.AttachedElsewhere:
		return attachedElsewhere(b, stuck)
	case why.UnneededAttachment:
		return []remedy{{title: "Have the volume detached now, by deleting " + display(b.Object) + ".",
			steps: []step{remove(b.Object)}, harm: corrupts, destroys: "unwritten data, if that node still has the volume mounted"}}
	case why.AttachmentWithoutVolume:
		return supply(why.Blocker{Type: why.Missing, Object: volumeRef(b.Volume)}, stuck)
	case why.Retained:
		return retained(b)
	case why.Unreclaimed:
		return d.unreclaimed(b.Object)
	case why.Missing, why.NoClass, why.NoConsumer, why.NoVolumeFits, why.OutOfReach, why.VolumeLimit:
		return supply(b, stuck)
	case why.StaleResize, why.ResizeOnNode, why.ResizeInUse, why.InfeasibleResize:
		return d.finishResize(b)
	case why.UnmarkedContent, why.OrphanedContent, why.NoSnapshotClass:
		return d.snapshotRemedies(b)
	case why.UnavailableAPI, why.NamespaceContents:
		return emptyNamespace(b, stuck)
	}
	return nil
}

func has(stuck why.Stuck, kind why.BlockerType) bool {
	return slices.ContainsFunc(stuck.Blockers, func(b why.Blocker) bool { return b.Type == kind })
}

func volumeRef(name string) trace.Ref { return trace.Ref{Kind: names.PV, Name: name} }

// volumeOf returns the volume that a claim is shown to be bound to, and the reclaim policy if that is shown too.
func (d *dump) volumeOf(ref trace.Ref) (volume trace.Ref, policy corev1.PersistentVolumeReclaimPolicy) {
	volume = volumeRef("")
	if claim := find[*corev1.PersistentVolumeClaim](d, ref); claim != nil {
		volume.Name = claim.Spec.VolumeName
	}
	return volume, d.policyOf(volume)
}

func (d *dump) policyOf(ref trace.Ref) corev1.PersistentVolumeReclaimPolicy {
	if volume := find[*corev1.PersistentVolume](d, ref); volume != nil {
		return volume.Spec.PersistentVolumeReclaimPolicy
	}
	return ""
}

func retain(volume trace.Ref) step {
	return patch(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
}

// lettingGo returns the remedies for steps after which a claim is gone, and with it perhaps its disk.
func lettingGo(title string, volume trace.Ref, policy corev1.PersistentVolumeReclaimPolicy, also string, steps ...step) []remedy {
	kept := "no data, as the disk stays until you delete it" + also
	if policy == corev1.PersistentVolumeReclaimRetain {
		return []remedy{{title: title + ".", steps: steps, harm: disrupts, destroys: kept, statesDeletion: true, decides: volume}}
	}
	lost := "the data on " + display(volume) + ", as its reclaim policy is " + string(policy)
	if policy == "" {
		lost = "the data on " + display(volume) + ", unless its reclaim policy is Retain"
	}
	return []remedy{
		{title: "Keep the disk. " + title + ".", steps: append([]step{retain(volume)}, steps...), harm: disrupts, destroys: kept, statesDeletion: true, decides: volume},
		{title: title + ", and let the disk go.", steps: steps, harm: losesData, destroys: lost + also, decides: volume},
	}
}

func (d *dump) releaseClaim(b why.Blocker) []remedy {
	volume, policy := d.volumeOf(b.Other)
	var steps []step
	var pods []string
	// The claim goes only with the last of its pods.
	for _, stuck := range d.Stuck {
		for _, user := range stuck.Blockers {
			if user.Type == why.UsesDeletedClaim && user.Other == b.Other && !slices.Contains(pods, display(user.Object)) {
				steps, pods = append(steps, remove(user.Object)), append(pods, display(user.Object))
			}
		}
	}
	return lettingGo("Delete "+strings.Join(pods, " and ")+", so that "+display(b.Other)+" goes", volume, policy, "; what runs in a deleted pod is stopped", steps...)
}

func (d *dump) deleteClaimOf(b why.Blocker) []remedy {
	if claim := d.Find(b.Other); claim != nil && claim.GetDeletionTimestamp() != nil {
		return nil
	}
	title, also, steps := "Delete "+display(b.Other)+", which goes once no pod uses it", "", []step{remove(b.Other)}
	for _, pod := range d.podsUsing(b.Other) {
		title, also, steps = "Delete "+display(b.Other)+" and the pods that use it", "; what runs in a deleted pod is stopped", append(steps, remove(pod))
	}
	return lettingGo(title, b.Object, d.policyOf(b.Object), also, steps...)
}

func repairCalls(stuck why.Stuck) []remedy {
	r := remedy{title: "Fix what the error above names. Kubernetes retries by itself, by default within five minutes.", destroys: "nothing"}
	if has(stuck, why.InfeasibleResize) {
		return nil
	}
	for _, b := range stuck.Blockers {
		if b.Type == why.CallFails {
			r.repairs = append(r.repairs, b.Method)
		}
	}
	return []remedy{r}
}

func wakeProcess(b why.Blocker) []remedy {
	switch b.Role {
	case names.Provisioner, names.Attacher, names.Resizer, names.Snapshotter:
		return []remedy{{title: fmt.Sprintf("If the %s of %s is not running, install or repair it. If it runs and its log is silent, restart it.", b.Role, cmp.Or(b.Driver, "the driver")),
			steps: []step{byHand("kubectl delete pod/DRIVER_POD -n DRIVER_NAMESPACE")}, destroys: "nothing"}}
	case names.SnapshotController:
		return []remedy{{title: "Install the snapshot controller if the cluster has none. It is not part of Kubernetes, nor of most drivers.", destroys: "nothing"}}
	}
	return nil
}

func (d *dump) stopHolder(b why.Blocker, stuck why.Stuck) []remedy {
	if deployment := d.deploymentOf(b.Object); deployment.Name != "" && deployment == d.deploymentOf(stuck.Object) {
		return []remedy{{title: "Have " + display(deployment) + " stop its old pod before it starts a new one. With this volume it can have only one replica.",
			steps: []step{byHand(patch(deployment, `{"spec":{"replicas":1,"strategy":{"type":"Recreate","rollingUpdate":null}}}`).command)},
			harm:  disrupts, destroys: "no data; the application is down between the two pods"}}
	}
	return []remedy{{title: "Delete " + display(b.Object) + ", which has the volume. If a workload would replace it, scale that down instead, " +
		"unless it is a StatefulSet with whenScaled: Delete, which then deletes the claim.",
		steps: []step{remove(b.Object)}, harm: disrupts, destroys: "no data; what runs in that pod is stopped"}}
}

// deploymentOf goes by the name of the pod's ReplicaSet, which is the Deployment's with the template's hash.
func (d *dump) deploymentOf(ref trace.Ref) trace.Ref {
	if pod := find[*corev1.Pod](d, ref); pod != nil {
		for _, owner := range pod.OwnerReferences {
			if name, is := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); is && owner.Kind == "ReplicaSet" {
				return trace.Ref{Kind: names.Deployment, Namespace: pod.Namespace, Name: name}
			}
		}
	}
	return trace.Ref{}
}

const ifStillRunning = "nothing if the machine is off; if it still runs, its volumes are detached while mounted, which can corrupt them"

func lostNode(name string) []remedy {
	node := trace.Ref{Kind: names.Node, Name: name}
	return []remedy{
		{title: "Bring " + display(node) + " back: start the machine, or its kubelet.", destroys: "nothing",
			steps: []step{{command: "systemctl restart kubelet  # on " + why.Printable(name), do: func(c *cluster.Cluster) { c.StartNode(name) }}}},
		{title: "Make sure that " + display(node) + " is powered off, and then mark it out of service. Remove the taint when it is back.",
			steps: []step{taintOutOfService(name)}, harm: fences, destroys: ifStillRunning},
	}
}

func attachedElsewhere(b why.Blocker, stuck why.Stuck) []remedy {
	if slices.ContainsFunc(stuck.Blockers, func(other why.Blocker) bool {
		return other.Object.Kind == names.VA && other.Type != why.NotShown || other.Type == why.LostNode || other.Type == why.HoldsVolume
	}) {
		// The chain goes on to the reason, which has its own remedies.
		return nil
	}
	node := cmp.Or(b.Node, "NODE")
	return []remedy{
		{title: "Find the node that has the volume, and stop any pod that uses it there. The detach then follows by itself.",
			steps: []step{byHand(attachmentsOf(b.Volume)), byHand(podsOn(node))}, harm: disrupts, destroys: "no data; what runs in that pod is stopped"},
		{title: "If that node is NotReady, make sure that it is powered off, and then mark it out of service.",
			steps: []step{byHand(taintOutOfService(node).command)}, harm: fences, destroys: ifStillRunning},
	}
}

func retained(b why.Blocker) []remedy {
	reuse := remedy{title: "Make " + display(b.Object) + " Available again.", steps: []step{patch(b.Object, `{"spec":{"claimRef":null}}`)},
		harm: disrupts, destroys: "nothing, but any claim that fits, in any namespace, can then take its data"}
	if b.Other.Name != "" {
		// Without the UID, a claimRef reserves the volume for any claim of that name.
		reuse.title, reuse.harm, reuse.destroys = "Give "+display(b.Object)+", with its data, to "+display(b.Other)+".", harmless, "nothing"
		reuse.steps = []step{patch(b.Object, fmt.Sprintf(`{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null,"resourceVersion":null}}}`,
			cmp.Or(b.Other.Namespace, unknownNamespace), b.Other.Name))}
		return []remedy{reuse}
	}
	return []remedy{reuse,
		{title: "Delete only the object " + display(b.Object) + ".", steps: []step{remove(b.Object)}, harm: leaks,
			destroys: "no data, but the disk is leaked until you delete it in the storage system"}}
}

func (d *dump) unreclaimed(ref trace.Ref) (remedies []remedy) {
	if volume := find[*corev1.PersistentVolume](d, ref); volume != nil && volume.Status.Phase == corev1.VolumeFailed {
		remedies = retained(why.Blocker{Object: ref})[:1]
		remedies[0].statesDeletion = true
		remedies[0].steps = append([]step{retain(ref)}, remedies[0].steps...)
	}
	return append(remedies, remedy{title: "Give up on the deletion, and remove only the object " + display(ref) + ".",
		steps: []step{retain(ref), remove(ref)}, harm: leaks, statesDeletion: true,
		destroys: "no data, but the disk is leaked until you delete it in the storage system"})
}

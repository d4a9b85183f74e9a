package remedy

import (
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/shell"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim/trace"
)

// supply returns the remedies for something that the cluster lacks. Only the user knows what it should be like, so these
// cannot be tried.
func supply(b why.Blocker, stuck why.Stuck) []remedy {
	advice := func(title string, commands ...string) remedy {
		r := remedy{title: title, destroys: "nothing"}
		for _, command := range commands {
			r.steps = append(r.steps, byHand(command))
		}
		return r
	}
	volume := advice("Create a PersistentVolume with the claim's storageClassName, access modes and volumeMode, and at least its size.", "kubectl apply -f PV.yaml")
	switch b.Type {
	case why.NoClass:
		return []remedy{advice("Make a StorageClass the default. Since Kubernetes 1.26, waiting claims get it too, unless their storageClassName is \"\".",
			kubectl("annotate", "--overwrite", "sc/CLASS", "storageclass.kubernetes.io/is-default-class=true")), volume}
	case why.NoVolumeFits:
		return []remedy{volume}
	case why.NoConsumer:
		return []remedy{advice("Start a pod that uses "+display(b.Object)+". Choose its node with a nodeSelector, if you must, and not with nodeName.", "kubectl apply -f POD.yaml")}
	case why.OutOfReach:
		return []remedy{advice("Give the pod a node within the volume's node affinity: add or uncordon one, or loosen the pod's own selector and affinity.",
			"kubectl get nodes -L topology.kubernetes.io/zone", "kubectl uncordon NODE"),
			{title: "Delete the claim and create it again, with a class that is WaitForFirstConsumer.",
				steps: []step{byHand(on("delete", trace.Ref{Kind: names.PVC, Namespace: stuck.Object.Namespace}))},
				harm:  losesData, destroys: "the data on the volume, unless its reclaim policy is Retain; the pod starts with an empty one"}}
	case why.VolumeLimit:
		return []remedy{advice("Add a node, or move pods with volumes off one that the pod could use.")}
	}
	switch b.Object.Kind {
	case names.PV:
		return []remedy{advice("Create "+display(b.Object)+" under that name, with the disk's volumeHandle and the reclaim policy Retain.", "kubectl apply -f PV.yaml")}
	case names.SC, names.VSClass, names.VAC, names.PVC, names.VS:
		return []remedy{advice("Create "+display(b.Object)+", or create again what names it, with the name of one that exists.",
			describe(trace.Ref{Kind: b.Object.Kind, Namespace: b.Object.Namespace}), "kubectl apply -f FILE.yaml")}
	}
	return nil
}

func (d *dump) finishResize(b why.Blocker) []remedy {
	switch b.Type {
	case why.StaleResize:
		return []remedy{{title: "Clear the stale state from the status of " + display(b.Object) + ".", destroys: "nothing",
			steps: []step{patchStatus(b.Object, `{"status":{"allocatedResourceStatuses":null}}`)}}}
	case why.ResizeOnNode:
		return []remedy{{title: "Start a pod that mounts " + display(b.Object) + ". If one has it mounted and nothing happens, restart that pod.",
			steps: []step{byHand(on("delete", trace.Ref{Kind: names.Pod, Namespace: b.Object.Namespace}))}, harm: disrupts,
			destroys: "no data; the pod is restarted"}}
	case why.ResizeInUse:
		return []remedy{{title: "Stop the pods that use " + display(b.Object) + ", and start them again when the volume has grown.",
			steps: []step{byHand(on("scale", trace.Ref{Kind: "KIND", Namespace: b.Object.Namespace}, "--replicas=0"))}, harm: disrupts,
			destroys: "no data; the application is down meanwhile"}}
	}
	floor := "what it has"
	if claim := find[*corev1.PersistentVolumeClaim](d, b.Object); claim != nil && !claim.Status.Capacity.Storage().IsZero() {
		floor = claim.Status.Capacity.Storage().String()
	}
	return []remedy{{title: fmt.Sprintf("Ask for a size that the driver can give, above %s. That needs RecoverVolumeExpansionFailure, which is on since Kubernetes 1.32.", floor),
		steps: []step{byHand(patch(b.Object, `{"spec":{"resources":{"requests":{"storage":"SIZE"}}}}`).command)}, destroys: "nothing"}}
}

func (d *dump) snapshotRemedies(b why.Blocker) []remedy {
	if b.Type == why.NoSnapshotClass {
		return []remedy{{title: "Name a VolumeSnapshotClass of the volume's driver.", destroys: "nothing", steps: []step{
			withoutEffect("kubectl get volumesnapshotclass"), byHand(patch(b.Object, `{"spec":{"volumeSnapshotClassName":"CLASS"}}`).command)}}}
	}
	// The snapshotter acts on a deleted content only if it has this annotation.
	steps := []step{patch(b.Object, `{"metadata":{"annotations":{"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted":"yes"}}}`)}
	if b.Type == why.OrphanedContent {
		steps = append(steps, remove(b.Object))
	}
	keep := remedy{title: "Let " + display(b.Object) + " go, and keep the snapshot in the storage system.", steps: steps, harm: leaks, statesDeletion: true,
		destroys: "no data, but the snapshot is leaked until you delete it there"}
	if content := find[*snapshotv1.VolumeSnapshotContent](d, b.Object); content != nil && content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain {
		return []remedy{keep}
	}
	keep.steps = append([]step{retainSnapshot(b.Object)}, steps...)
	return []remedy{keep, {title: "Let the snapshotter delete " + display(b.Object) + ".", steps: steps, harm: losesData, destroys: "the snapshot's data"}}
}

func emptyNamespace(b why.Blocker, stuck why.Stuck) []remedy {
	if b.Type == why.UnavailableAPI {
		return []remedy{
			{title: "Repair the service behind the APIService that is not available.", steps: []step{byHand("kubectl get apiservice | grep False")}, destroys: "nothing"},
			{title: "If that service is gone for good, delete its APIService.", steps: []step{byHand("kubectl delete apiservice/NAME")}, harm: disrupts,
				destroys: "no data; that API is no longer served, in any namespace"}}
	}
	if has(stuck, why.UnavailableAPI) {
		// The listing would fail for the same reason.
		return nil
	}
	return []remedy{{title: "List what is left in " + display(b.Object) + ", and find out why each is stuck.", destroys: "nothing",
		steps: []step{byHand(`kubectl get "$(kubectl api-resources --verbs=list --namespaced -o name | paste -sd, -)" --ignore-not-found -n ` + shell.Quote(b.Object.Name))}}}
}

package cluster

import (
	"fmt"
	"slices"
	"strconv"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/overview"
	"github.com/csisim/csisim/internal/quota"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/unsimulated"
	"github.com/csisim/csisim/sim/trace"
)

// Bare manifests have no expectations, so their claims are expected to bind and their pods to run.
// Where the simulated cluster may differ from the one that they were written for, the verdict is undecided.

// unreadyObject is an object of bare manifests that is not ready when the cluster has come to rest.
type unreadyObject struct {
	ref trace.Ref
	// problem completes a sentence that starts with the object, and expectation is the command that fails on it.
	problem     string
	expectation []string
	// assumption is what csisim took for granted that may be the cause. If it is empty, the manifests are at fault.
	assumption string
}

// SumUp has the run end with the summary, and with a verdict on the manifests.
func (c *Cluster) SumUp() { c.expectsReady = true }

// judgeManifests fails the run for each object that can never be ready, unless a check has explained it.
func (c *Cluster) judgeManifests(findings []trace.Finding) {
	unready := slices.DeleteFunc(c.unreadyObjects(), func(u unreadyObject) bool {
		return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Object == u.ref })
	})
	c.doubts = append(c.doubts, c.doubtsAbout(unready)...)
	c.failOnUnready(unready)
	idle := c.noteUntried()
	// A claim that waits for its first pod is where it should be, unless that pod was meant to come from the manifests.
	c.asserted = c.asserted || !idle && len(stored[*corev1.PersistentVolumeClaim](c, names.PVC)) > 0
}

// noteUntried lists the storage that the run never tried, and reports whether that includes a workload's.
func (c *Cluster) noteUntried() (idleWorkload bool) {
	if slices.ContainsFunc(stored[*corev1.PersistentVolumeClaim](c, names.PVC), c.awaitsPod) {
		c.NoteUnsimulated("the provisioning of PVCs that still wait for their first pod")
	}
	for _, object := range c.manifests {
		if fit.IsIdle(object) {
			idleWorkload = true
			c.NoteUnsimulated("the pods of workloads that are suspended, or have no replicas")
		}
	}
	return idleWorkload
}

// StuckObjects names the objects of manifests that can never be ready, and gives the doubts about those that may be.
func (c *Cluster) StuckObjects() (stuck []trace.Ref, doubts []string) {
	unready := c.unreadyObjects()
	for _, u := range unready {
		if u.assumption == "" {
			stuck = append(stuck, u.ref)
		}
	}
	return stuck, c.doubtsAbout(unready)
}

// FailIfStuck fails the run if an object of manifests can never be ready.
func (c *Cluster) FailIfStuck(object trace.Ref) {
	c.failOnUnready(slices.DeleteFunc(c.unreadyObjects(), func(u unreadyObject) bool { return u.ref != object }))
}

func (c *Cluster) failOnUnready(unready []unreadyObject) {
	const mostExplained = 5
	defer func(outer Place) { c.Place = outer }(c.Place)
	explainer, explained := c.explainer(), 0
	for _, u := range unready {
		if u.assumption == "" && explained < mostExplained {
			explained++
			c.Place = Place{c.placeOf(u.ref), u.expectation}
			c.Errorf("%s %s%s", u.ref, u.problem, whySection(explainer.Explain(u.ref)))
		}
	}
}

func (c *Cluster) doubtsAbout(unready []unreadyObject) (doubts []string) {
	seen := map[string]bool{"": true}
	for _, u := range unready {
		if !seen[u.assumption] {
			seen[u.assumption] = true
			doubts = append(doubts, fmt.Sprintf("%s is not ready, but that may be because %s.", u.ref, u.assumption))
		}
	}
	for _, object := range c.manifests {
		if unsimulated.Kind(object.Object) != "" && unsimulated.HasPodTemplate(object.Object) {
			kind := object.GetObjectKind().GroupVersionKind().Kind
			doubts = append(doubts, fmt.Sprintf("%s:%d: the pods of this %s would use storage, but csisim does not create them.", object.File, object.Line, kind))
		}
		if node := fit.PodSpecOf(object.Object).NodeName; node != "" && !slices.Contains(c.nodes, node) {
			doubts = append(doubts, fmt.Sprintf("%s:%d names the node %s, which the simulated cluster does not have.", object.File, object.Line, node))
		}
	}
	for _, limits := range stored[*corev1.ResourceQuota](c, "resourcequota") {
		if quota.MayRefusePods(limits, stored[*corev1.Pod](c, names.Pod)) {
			doubts = append(doubts, fmt.Sprintf("%s may refuse some of the pods, and csisim applies only its limits on storage.", refOf("resourcequota", limits)))
		}
	}
	return doubts
}

// placeOf is the file and line of an object, or the first file for one that a controller made.
func (c *Cluster) placeOf(ref trace.Ref) string {
	for _, object := range c.manifests {
		if resource, request := c.locate(object); ref == (trace.Ref{Kind: resource.Short, Namespace: request.Namespace, Name: request.Name}) {
			return fmt.Sprintf("%s:%d", object.File, object.Line)
		}
	}
	return c.manifests[0].File
}

func refOf(kind string, object metav1.Object) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// unreadyObjects gives causes before their effects, and leaves out a pod that only waits for such a claim.
func (c *Cluster) unreadyObjects() (unready []unreadyObject) {
	pods := stored[*corev1.Pod](c, names.Pod)
	used, stuck := map[trace.Ref]bool{}, map[trace.Ref]bool{}
	var bypassed []trace.Ref
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			bypassed = append(bypassed, overview.ClaimsOf(pod)...)
		}
		for _, claim := range overview.ClaimsOf(pod) {
			used[claim] = true
		}
	}
	claims := stored[*corev1.PersistentVolumeClaim](c, names.PVC)
	for _, claim := range claims {
		ref := refOf(names.PVC, claim)
		u := unreadyObject{ref: ref, problem: "can never bind", expectation: []string{"expect", "bound", ref.String()}}
		switch {
		case claim.Status.Phase == corev1.ClaimBound:
			continue
		case c.lacksAllVolumes(claim):
			u.assumption = "its class has no provisioner, and the manifests have no PersistentVolume for it"
		case !c.awaitsPod(claim):
			u.assumption = c.assumptionAboutClaim(claim)
		case slices.Contains(bypassed, ref):
			u.problem = "can never bind, since its pod has a nodeName and so bypasses the scheduler"
		case !used[ref] && c.ignoresKind:
			u.assumption = "its first pod would come from an object that is not simulated"
		default:
			continue
		}
		stuck[ref], unready = true, append(unready, u)
	}
	for _, pod := range pods {
		ref := refOf(names.Pod, pod)
		// A controller replaces a pod that has failed, and is judged itself.
		if pod.Status.Phase == corev1.PodFailed && metav1.GetControllerOfNoCopy(pod) == nil && unsimulated.UsesStorage(&pod.Spec) {
			unready = append(unready, unreadyObject{ref: ref, problem: "has failed", expectation: []string{"expect", "phase", ref.String(), "Running"}})
		}
		if pod.Status.Phase == corev1.PodPending && unsimulated.UsesStorage(&pod.Spec) && !slices.ContainsFunc(overview.ClaimsOf(pod), func(claim trace.Ref) bool { return stuck[claim] }) {
			unready = append(unready, unreadyObject{ref, "can never run", []string{"expect", "phase", ref.String(), "Running"}, c.assumptionAboutPod(pod)})
		}
	}
	// A snapshot or a workload may only be waiting for one of those.
	if len(unready) > 0 {
		return unready
	}
	return append(c.unreadySnapshots(claims), c.workloadsWithoutPods()...)
}

func (c *Cluster) unreadySnapshots(claims []*corev1.PersistentVolumeClaim) (unready []unreadyObject) {
	for _, snapshot := range stored[*snapshotv1.VolumeSnapshot](c, names.VS) {
		if snapshot.Status != nil && snapshot.Status.ReadyToUse != nil && *snapshot.Status.ReadyToUse {
			continue
		}
		ref := refOf(names.VS, snapshot)
		u := unreadyObject{ref: ref, problem: "can never be ready", expectation: []string{"expect", "field", ref.String(), "{.status.readyToUse}", "true"}}
		source := snapshot.Spec.Source.PersistentVolumeClaimName
		switch {
		case snapshot.Spec.VolumeSnapshotClassName == nil && len(stored[*snapshotv1.VolumeSnapshotClass](c, names.VSClass)) == 0:
			u.assumption = "the simulated cluster has no default VolumeSnapshotClass"
		case source != nil && slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Namespace == snapshot.Namespace && claim.Name == *source && c.awaitsPod(claim)
		}):
			u.assumption = "its claim still waits for a first pod"
		}
		unready = append(unready, u)
	}
	return unready
}

// workloadsWithoutPods finds those whose pods or claims the API server refuses.
func (c *Cluster) workloadsWithoutPods() (unready []unreadyObject) {
	add := func(ref trace.Ref, field string, wanted int32) {
		unready = append(unready, unreadyObject{
			ref: ref, problem: "can never make all its pods", expectation: []string{"expect", "field", ref.String(), field, strconv.Itoa(int(wanted))},
		})
	}
	for _, set := range stored[*appsv1.StatefulSet](c, names.StatefulSet) {
		if wanted := *set.Spec.Replicas; set.Status.Replicas < wanted {
			add(refOf(names.StatefulSet, set), "{.status.replicas}", wanted)
		}
	}
	for _, set := range stored[*appsv1.ReplicaSet](c, names.ReplicaSet) {
		if wanted := *set.Spec.Replicas; set.Status.Replicas < wanted {
			add(refOf(names.ReplicaSet, set), "{.status.replicas}", wanted)
		}
	}
	for _, set := range stored[*appsv1.DaemonSet](c, names.DaemonSet) {
		if wanted := set.Status.DesiredNumberScheduled; set.Status.CurrentNumberScheduled < wanted {
			add(refOf(names.DaemonSet, set), "{.status.currentNumberScheduled}", wanted)
		}
	}
	for _, job := range stored[*batchv1.Job](c, names.Job) {
		if job.Status.CompletionTime != nil || job.Status.StartTime == nil || *job.Spec.Parallelism == 0 {
			continue
		}
		ref := refOf(names.Job, job)
		u := unreadyObject{ref: ref, problem: "can never complete", expectation: []string{"wait", ref.String(), "--for=condition=Complete"}}
		if job.Status.Active > 0 {
			u.assumption = "its pods need more time than the run gave them"
		}
		unready = append(unready, u)
	}
	return unready
}

// storedObject is nil if there is no such object.
func storedObject[Object metav1.Object](c *Cluster, ref trace.Ref) Object {
	resource, _ := c.World.Server().Lookup(ref.Kind)
	object, _ := c.World.Server().Object(resource, ref.Namespace, ref.Name).(Object)
	return object
}

func (c *Cluster) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return storedObject[*storagev1.StorageClass](c, trace.Ref{Kind: names.SC, Name: storagehelpers.GetPersistentVolumeClaimClass(claim)})
}

// awaitsPod reports whether a claim is left alone until the scheduler places a pod that uses it.
func (c *Cluster) awaitsPod(claim *corev1.PersistentVolumeClaim) bool {
	class := c.classOf(claim)
	return claim.Spec.VolumeName == "" && claim.Annotations[storagehelpers.AnnSelectedNode] == "" &&
		class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// lacksAllVolumes reports whether a claim counts on volumes that an administrator or a static provisioner would add.
func (c *Cluster) lacksAllVolumes(claim *corev1.PersistentVolumeClaim) bool {
	class := c.classOf(claim)
	return class != nil && class.Provisioner == storagehelpers.NotSupportedProvisioner &&
		!slices.ContainsFunc(stored[*corev1.PersistentVolume](c, names.PV), func(volume *corev1.PersistentVolume) bool {
			return storagehelpers.GetPersistentVolumeClass(volume) == class.Name
		})
}

// isUnlikeAnyClass reports whether a missing class is unlikely to be a misspelling, or one that only names static volumes.
func (c *Cluster) isUnlikeAnyClass(name string) bool {
	var known []string
	for _, class := range stored[*storagev1.StorageClass](c, names.SC) {
		known = append(known, class.Name)
	}
	for _, volume := range stored[*corev1.PersistentVolume](c, names.PV) {
		known = append(known, storagehelpers.GetPersistentVolumeClass(volume))
	}
	return name != "" && !slices.Contains(known, name) && suggest.DidYouMean(name, known) == ""
}

func (c *Cluster) assumptionAboutClaim(claim *corev1.PersistentVolumeClaim) string {
	switch source := claim.Spec.DataSource; {
	case !storagehelpers.PersistentVolumeClaimHasClass(claim) && claim.Spec.VolumeName == "":
		return "the simulated cluster has no default StorageClass"
	case c.classOf(claim) == nil && claim.Spec.VolumeName == "" && c.isUnlikeAnyClass(storagehelpers.GetPersistentVolumeClaimClass(claim)):
		return "your cluster has its StorageClass, which the manifests lack"
	case c.classOf(claim) == nil:
	case source != nil && source.Kind == "VolumeSnapshot" && len(stored[*snapshotv1.VolumeSnapshot](c, names.VS)) == 0:
		return "your cluster has the VolumeSnapshot that it restores, which the manifests lack"
	case unsimulated.NeedsPopulator(claim):
		return "its volume populator is not simulated"
	case source != nil && source.Kind == "PersistentVolumeClaim":
		original := storedObject[*corev1.PersistentVolumeClaim](c, trace.Ref{Kind: names.PVC, Namespace: claim.Namespace, Name: source.Name})
		if original != nil && c.awaitsPod(original) {
			return "the claim that it clones still waits for a first pod"
		}
	}
	return ""
}

func (c *Cluster) assumptionAboutPod(pod *corev1.Pod) string {
	var claims []*corev1.PersistentVolumeClaim
	for _, ref := range overview.ClaimsOf(pod) {
		claim := storedObject[*corev1.PersistentVolumeClaim](c, ref)
		if claim == nil {
			return ""
		}
		claims = append(claims, claim)
	}
	spreads := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(constraint corev1.TopologySpreadConstraint) bool {
		return constraint.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	switch unplaced := pod.Spec.NodeName == ""; {
	case pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0:
		return "its scheduler, or what lifts its scheduling gates, is not simulated"
	case unplaced && c.lacksAffinityTargets(pod):
		return "the pods that it wants to be near are not in the manifests"
	case unplaced && c.guessedNodes && (spreads || c.severalPools), unplaced && !c.hasOwnNodes() && !c.nodesSuit(pod):
		return "your cluster has other nodes than the simulated one (see --nodes and --zones)"
	case !unplaced && slices.ContainsFunc(claims, c.hasGuessedDriver):
		return "its driver is replaced by a mock, which may attach and place volumes differently (see --mock)"
	}
	return ""
}

func (c *Cluster) hasOwnNodes() bool { return slices.ContainsFunc(c.manifests, isA[*corev1.Node]) }

// lacksAffinityTargets reports whether a pod must be near other pods, of which there are none.
func (c *Cluster) lacksAffinityTargets(pod *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && !slices.ContainsFunc(stored[*corev1.Pod](c, names.Pod), func(other *corev1.Pod) bool { return selector.Matches(labels.Set(other.Labels)) })
	})
}

// nodesSuit reports whether the cluster has a node for the pod, and one for each PersistentVolume.
func (c *Cluster) nodesSuit(pod *corev1.Pod) bool {
	nodes := stored[*corev1.Node](c, names.Node)
	for _, volume := range stored[*corev1.PersistentVolume](c, names.PV) {
		if !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return storagehelpers.CheckNodeAffinity(volume, node.Labels) == nil }) {
			return false
		}
	}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // A selector that cannot be parsed matches nothing.
		return matches
	})
}

func (c *Cluster) hasGuessedDriver(claim *corev1.PersistentVolumeClaim) bool {
	volume := storedObject[*corev1.PersistentVolume](c, trace.Ref{Kind: names.PV, Name: claim.Spec.VolumeName})
	return volume != nil && volume.Spec.CSI != nil && slices.Contains(c.guessedDrivers, volume.Spec.CSI.Driver)
}

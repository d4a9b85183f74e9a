package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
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

// SumUp tells where each claim and pod stands, and has the manifests judged at the end of the run.
func (c *Cluster) SumUp() {
	c.expectsReady = true
	if summary := c.explainer().Summary(); summary != "" {
		c.World.Note("why", "pvc,pod\n"+summary)
	}
}

// judgeManifests fails the run for each object that can never be ready, unless a check has explained it.
func (c *Cluster) judgeManifests(findings []trace.Finding) {
	unready := slices.DeleteFunc(c.unreadyObjects(), func(u unreadyObject) bool {
		return slices.ContainsFunc(findings, func(f trace.Finding) bool { return f.Object == u.ref })
	})
	c.doubts = append(c.doubts, c.doubtsAbout(unready)...)
	c.failOnUnready(unready)
	// A claim that waits for its first pod is where it should be.
	c.asserted = c.asserted || len(stored[*corev1.PersistentVolumeClaim](c, names.PVC)) > 0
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
		if node := PodSpecOf(object.Object).NodeName; node != "" && !slices.Contains(c.nodes, node) && !c.hasOwnNodes() {
			doubts = append(doubts, fmt.Sprintf("%s:%d names the node %s, which the simulated cluster does not have.", object.File, object.Line, node))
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

func (c *Cluster) hasOwnNodes() bool {
	return slices.ContainsFunc(c.manifests, func(object manifest.Object) bool { _, is := object.Object.(*corev1.Node); return is })
}

func refOf(kind string, object metav1.Object) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// unreadyObjects gives causes before their effects, and leaves out a pod that only waits for such a claim.
func (c *Cluster) unreadyObjects() (unready []unreadyObject) {
	pods := stored[*corev1.Pod](c, names.Pod)
	used, stuck := map[trace.Ref]bool{}, map[trace.Ref]bool{}
	for _, pod := range pods {
		for _, claim := range claimsOf(pod) {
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
		case !c.awaitsPod(claim):
			u.assumption = c.assumptionAboutClaim(claim)
		case !used[ref] && c.ignoresKind:
			u.assumption = "its first pod would come from an object that is not simulated"
		default:
			continue
		}
		stuck[ref], unready = true, append(unready, u)
	}
	for _, pod := range pods {
		ref := refOf(names.Pod, pod)
		if pod.Status.Phase == corev1.PodPending && unsimulated.UsesStorage(&pod.Spec) && !slices.ContainsFunc(claimsOf(pod), func(claim trace.Ref) bool { return stuck[claim] }) {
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
	add := func(ref trace.Ref, wanted int32) {
		unready = append(unready, unreadyObject{
			ref: ref, problem: "can never make its pods", expectation: []string{"expect", "field", ref.String(), "{.status.replicas}", strconv.Itoa(int(wanted))},
		})
	}
	for _, set := range stored[*appsv1.StatefulSet](c, names.StatefulSet) {
		if wanted := *set.Spec.Replicas; wanted > 0 && set.Status.Replicas == 0 {
			add(refOf(names.StatefulSet, set), wanted)
		}
	}
	for _, set := range stored[*appsv1.ReplicaSet](c, names.ReplicaSet) {
		if wanted := *set.Spec.Replicas; wanted > 0 && set.Status.Replicas == 0 {
			add(refOf(names.ReplicaSet, set), wanted)
		}
	}
	for i := range unready {
		if slices.ContainsFunc(c.manifests, func(object manifest.Object) bool { return PodSpecOf(object.Object).PriorityClassName != "" }) {
			unready[i].assumption = "the simulated cluster lacks a PriorityClass"
		}
	}
	return unready
}

func claimsOf(pod *corev1.Pod) (claims []trace.Ref) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, trace.Ref{Kind: names.PVC, Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		} else if volume.Ephemeral != nil {
			claims = append(claims, trace.Ref{Kind: names.PVC, Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &volume)})
		}
	}
	return claims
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

func (c *Cluster) assumptionAboutClaim(claim *corev1.PersistentVolumeClaim) string {
	switch source := claim.Spec.DataSource; {
	case !storagehelpers.PersistentVolumeClaimHasClass(claim) && claim.Spec.VolumeName == "":
		return "the simulated cluster has no default StorageClass"
	case c.classOf(claim) == nil:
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
	for _, ref := range claimsOf(pod) {
		claim := storedObject[*corev1.PersistentVolumeClaim](c, ref)
		if claim == nil {
			return ""
		}
		claims = append(claims, claim)
	}
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	switch {
	case pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0:
		return "its scheduler, or what lifts its scheduling gates, is not simulated"
	case pod.Spec.NodeName == "" && !c.hasOwnNodes() && (affinity.PodAntiAffinity != nil || !c.nodesSuit(pod)):
		return "the simulated nodes are fewer than yours, or lack their names and labels"
	case pod.Spec.NodeName != "" && affinity.PodAffinity != nil:
		return "pod affinity is not simulated"
	case pod.Spec.NodeName != "" && slices.ContainsFunc(claims, c.hasStandIn):
		return "its driver is replaced by a mock, which may attach and place volumes differently"
	}
	return ""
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

func (c *Cluster) hasStandIn(claim *corev1.PersistentVolumeClaim) bool {
	volume := storedObject[*corev1.PersistentVolume](c, trace.Ref{Kind: names.PV, Name: claim.Spec.VolumeName})
	if volume == nil || volume.Spec.CSI == nil {
		return false
	}
	d := c.driverNamed(volume.Spec.CSI.Driver)
	return d != nil && d.Mock != nil && d.Name != DefaultMock
}

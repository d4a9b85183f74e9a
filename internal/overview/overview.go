// Package overview sums up an application's storage for an administrator: where its pods and volumes are, which data its
// deletion would destroy, and which pods could not survive the loss of their node.
package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// Cluster holds a cluster's objects, each kind in the order of their names.
type Cluster struct {
	Pods         []*corev1.Pod
	Claims       []*corev1.PersistentVolumeClaim
	Volumes      []*corev1.PersistentVolume
	Nodes        []*corev1.Node
	Classes      []*storagev1.StorageClass
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	Snapshots    []*snapshotv1.VolumeSnapshot
	Contents     []*snapshotv1.VolumeSnapshotContent
	// Attaching has the drivers whose volumes are attached, and Guessed those whose mock may reach more nodes than they do.
	Attaching, Guessed []string
	// Applied has the objects that a deletion of the application's manifests would delete.
	Applied map[trace.Ref]bool
	// HasControllers says that a user's controller runs, which may delete anything.
	HasControllers bool
	// Stuck explains whatever is not ready.
	Stuck string
	// Assumptions are those on which the cluster was built.
	Assumptions []string
}

// index finds objects by their names.
type index struct {
	Cluster
	claims  map[trace.Ref]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	nodes   map[string]*corev1.Node
}

// Text gives the summary, in paragraphs.
func (c Cluster) Text() string {
	x := index{c, map[trace.Ref]*corev1.PersistentVolumeClaim{}, map[string]*corev1.PersistentVolume{}, map[string]*corev1.Node{}}
	for _, claim := range c.Claims {
		x.claims[refTo(names.PVC, claim)] = claim
	}
	for _, volume := range c.Volumes {
		x.volumes[volume.Name] = volume
	}
	for _, node := range c.Nodes {
		x.nodes[node.Name] = node
	}
	paragraphs := []string{
		section("Assumed:", c.Assumptions), x.table(), section("Not ready:", slices.Collect(strings.Lines(c.Stuck))),
		x.deletion(), x.nodeLoss(), section("Works only by chance:", append(x.luckyZones(), x.luckyNeighbours()...)),
	}
	return strings.Join(slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" }), "\n\n")
}

func section(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	for _, line := range lines {
		title += "\n  " + strings.TrimRight(line, "\n")
	}
	return title
}

// grouped collects objects by what is said of them, in the order in which that was first said.
type grouped struct {
	texts   []string
	objects map[string][]string
}

func (g *grouped) add(object trace.Ref, format string, values ...any) {
	text := fmt.Sprintf(format, values...)
	if g.objects[text] == nil {
		g.texts = append(g.texts, text)
	}
	if g.objects == nil {
		g.objects = map[string][]string{}
	}
	g.objects[text] = append(g.objects[text], object.String())
}

func (g *grouped) lines() (lines []string) {
	const mostNamed = 3
	for _, text := range g.texts {
		objects := g.objects[text]
		list := strings.Join(objects[:min(len(objects), mostNamed)], ", ")
		if len(objects) > mostNamed {
			list += fmt.Sprintf(" and %d more", len(objects)-mostNamed)
		}
		lines = append(lines, list+": "+text)
	}
	return lines
}

func refTo(kind string, object metav1.Object) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// ClaimsOf names the claims that a pod uses, whether or not they exist.
func ClaimsOf(pod *corev1.Pod) (claims []trace.Ref) {
	for _, name := range apiobject.ClaimNames(pod) {
		claims = append(claims, trace.Ref{Kind: names.PVC, Namespace: pod.Namespace, Name: name})
	}
	return claims
}

// volumeOf is nil unless the claim is bound.
func (x index) volumeOf(claim trace.Ref) *corev1.PersistentVolume {
	if found := x.claims[claim]; found != nil && found.Status.Phase == corev1.ClaimBound {
		return x.volumes[found.Spec.VolumeName]
	}
	return nil
}

// workloadOf is the pod itself if no controller owns it.
func (x index) workloadOf(pod *corev1.Pod) trace.Ref {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return refTo(names.Pod, pod)
	}
	if at := slices.IndexFunc(x.ReplicaSets, func(set *appsv1.ReplicaSet) bool { return set.UID == owner.UID }); at >= 0 {
		owner = cmp.Or(metav1.GetControllerOfNoCopy(x.ReplicaSets[at]), owner)
	}
	return trace.Ref{Kind: names.KindNamed(owner.Kind).InTrace(), Namespace: pod.Namespace, Name: owner.Name}
}

// zoneOf is empty for a node that has none, or does not exist.
func zoneOf(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Labels[corev1.LabelTopologyZone]
}

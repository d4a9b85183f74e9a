package trace

import (
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// About returns the steps that concern an object or those tied to it at any time: a claim,
// its volume, the volume's attachments, snapshots and CSI calls, and the pods that use the claim. It
// keeps the crashes, freezes and restarts of the processes involved. The name may be a glob, or
// empty for every object of the kind.
//
// The steps keep their numbers, so in the result step N is not at index N-1.
func (t Trace) About(ref Ref) Trace {
	ref = ref.short()
	tied := t.tiedTo(ref)
	concerns := func(other Ref) bool { return tied[other.short()] || ref.Matches(other) }
	var about Trace
	requests, processes := map[int]bool{}, map[string]bool{}
	for i := range t {
		s := &t[i]
		switch {
		case concerns(s.Object) || slices.ContainsFunc(s.Changes, func(c Change) bool { return concerns(c.Object) || movesVolume(c, tied) }):
			requests[s.N], processes[s.Process], processes[s.Peer] = true, true, true
		case (s.Kind == APIReply || s.Kind == CSIReply) && requests[s.Cause]:
		case (s.Kind == Crash || s.Kind == Start || s.Kind == Freeze || s.Kind == Thaw) && processes[s.Process]:
		case slices.ContainsFunc(s.Served, func(served Served) bool { return requests[served.Call] }):
		case slices.ContainsFunc(s.Effects, func(e Effect) bool { return concerns(e.subject()) }):
		case slices.ContainsFunc(s.Events, func(e Event) bool { return concerns(e.Object) }):
		default:
			continue
		}
		about = append(about, *s)
	}
	return about
}

// short leaves out the default namespace, so that both spellings of a Ref are equal.
func (r Ref) short() Ref {
	if r.Namespace == "default" {
		r.Namespace = ""
	}
	return r
}

// tiedTo returns the short Refs of the objects tied to those that the pattern covers.
func (t Trace) tiedTo(pattern Ref) map[Ref]bool {
	ties := t.ties()
	tied := map[Ref]bool{}
	var visit func(ref Ref)
	visit = func(ref Ref) {
		if tied[ref] {
			return
		}
		tied[ref] = true
		// A pod's other claims are another story.
		if ref.Kind != "pod" || pattern.Matches(ref) {
			for _, other := range ties[ref] {
				visit(other)
			}
		}
	}
	for ref := range ties {
		if pattern.Matches(ref) {
			visit(ref)
		}
	}
	return tied
}

func (t Trace) ties() map[Ref][]Ref {
	ties := map[Ref][]Ref{}
	tie := func(a, b Ref) {
		a, b = a.short(), b.short()
		if a.Name != "" && b.Name != "" && !slices.Contains(ties[a], b) {
			ties[a], ties[b] = append(ties[a], b), append(ties[b], a)
		}
	}
	for i := range t {
		s := &t[i]
		for _, change := range s.Changes {
			for _, other := range append(references(change.Before), references(change.After)...) {
				tie(change.Object, other)
			}
		}
		for _, effect := range s.Effects {
			tie(Ref{Kind: effect.subject().Kind, Name: effect.Name}, effect.subject())
			if effect.onSnapshot() {
				tie(effect.subject(), volumeRef(effect.Volume))
			}
		}
		if response, ok := s.Response.(*csi.CreateVolumeResponse); ok {
			tie(s.Object, volumeRef(response.GetVolume().GetVolumeId()))
		}
	}
	return ties
}

func references(object runtime.Object) []Ref {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		refs := []Ref{{Kind: "pv", Name: o.Spec.VolumeName}}
		if source := dataSourceOf(o); source.Kind == "vs" {
			refs = append(refs, source)
		}
		if o.UID != "" {
			// The provisioner uses this name before any object records it.
			name := "pvc-" + string(o.UID)
			refs = append(refs, volumeRef(name), Ref{Kind: "pv", Name: name})
		}
		return refs
	case *corev1.PersistentVolume:
		if o.Spec.CSI != nil {
			return []Ref{claimOf(o), volumeRef(o.Spec.CSI.VolumeHandle)}
		}
		return []Ref{claimOf(o)}
	case *storagev1.VolumeAttachment:
		return []Ref{volumeOf(o)}
	case *corev1.Pod:
		return claimsOf(o)
	case *snapshotv1.VolumeSnapshot:
		if o.UID != "" {
			// The snapshotter uses this name before any object records an id.
			return []Ref{sourceOfSnapshot(o), snapshotRef("snapshot-" + string(o.UID))}
		}
		return []Ref{sourceOfSnapshot(o)}
	case *snapshotv1.VolumeSnapshotContent:
		return []Ref{snapshotOf(o), snapshotRef(factsOfContent(o).handle)}
	}
	return nil
}

// movesVolume reports whether a change adds one of the volumes to a node's status, or removes it.
func movesVolume(c Change, volumes map[Ref]bool) bool {
	return len(describeAs(c.Before, c.After, func(was, is *corev1.Node) []string {
		only := func(names []string) []string {
			return slices.DeleteFunc(names, func(name string) bool { return !volumes[volumeRef(strings.TrimPrefix(name, "volume/"))] })
		}
		return append(difference("", only(volumesAttached(was)), only(volumesAttached(is))),
			difference("", only(volumesInUse(was)), only(volumesInUse(is)))...)
	})) > 0
}

func volumeRef(id string) Ref { return Ref{Kind: "volume", Name: id} }

func claimOf(volume *corev1.PersistentVolume) Ref {
	if claim := volume.Spec.ClaimRef; claim != nil {
		return Ref{Kind: "pvc", Namespace: claim.Namespace, Name: claim.Name}
	}
	return Ref{}
}

// dataSourceOf is the snapshot or claim that a claim copies.
func dataSourceOf(claim *corev1.PersistentVolumeClaim) Ref {
	switch source := claim.Spec.DataSource; {
	case source != nil && source.Kind == "VolumeSnapshot":
		return Ref{Kind: "vs", Namespace: claim.Namespace, Name: source.Name}
	case source != nil && source.Kind == "PersistentVolumeClaim":
		return Ref{Kind: "pvc", Namespace: claim.Namespace, Name: source.Name}
	}
	return Ref{}
}

func volumeOf(attachment *storagev1.VolumeAttachment) Ref {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		return Ref{Kind: "pv", Name: *name}
	}
	return Ref{}
}

func claimsOf(pod *corev1.Pod) []Ref {
	var claims []Ref
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, Ref{Kind: "pvc", Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		} else if volume.Ephemeral != nil {
			claims = append(claims, Ref{Kind: "pvc", Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name})
		}
	}
	return claims
}

package remedy

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/shell"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim/trace"
)

// removeFinalizers returns the last resort for a deleted object, with what its finalizers were there to prevent.
func (d *dump) removeFinalizers(ref trace.Ref, stuck why.Stuck) []remedy {
	object := d.Find(ref)
	if ref.Kind == names.Namespace {
		body, _ := json.Marshal(map[string]string{"name": ref.Name}) // Strings always encode.
		return []remedy{{title: "As a last resort, finalize " + display(ref) + " although it may not be empty.", harm: losesData,
			steps: []step{byHand("printf %s " + shell.Quote(`{"apiVersion":"v1","kind":"Namespace","metadata":`+string(body)+`}`) + " | " +
				kubectl("replace", "--raw", "/api/v1/namespaces/"+ref.Name+"/finalize", "-f", "-"))},
			destroys: "track of whatever is left in it: those objects stay in etcd, their disks are leaked, and they come back with a namespace of that name"}}
	}
	if object == nil || len(object.GetFinalizers()) == 0 && (ref.Kind == names.Pod || !why.IsPartial(object)) {
		return nil
	}
	r := remedy{title: "As a last resort, remove the finalizers of " + display(ref) + ".", harm: leaks,
		statesDeletion: ref.Kind == names.PV || ref.Kind == names.VS || ref.Kind == names.VSC,
		steps:          []step{patch(ref, `{"metadata":{"finalizers":null}}`)}}
	var losses []string
	switch ref.Kind {
	case names.PVC:
		volume, policy := d.volumeOf(ref)
		r.harm, losses = corrupts, []string{"the claim, even under a pod that still uses it"}
		if claim, is := object.(*corev1.PersistentVolumeClaim); policy != corev1.PersistentVolumeReclaimRetain && is && claim.Status.Phase != corev1.ClaimPending {
			r.harm, losses = losesData, append(losses, "the data on "+display(volume)+", unless its reclaim policy is Retain")
		}
	case names.PV:
		losses = []string{"no data, but the disk is leaked"}
		if volume, is := object.(*corev1.PersistentVolume); is && volume.Status.Phase == corev1.VolumeBound ||
			has(stuck, why.BoundToClaim) {
			r.harm, losses = corrupts, append(losses, "its claim becomes Lost")
		}
		if len(object.GetFinalizers()) == 0 || slices.ContainsFunc(object.GetFinalizers(), isAttachers) {
			r.harm, losses = corrupts, append(losses, "if it is still attached, it can no longer be detached")
		}
	case names.VA:
		r.title = "As a last resort, remove the finalizers of " + display(ref) + ". That detaches nothing, so first do that in the storage system."
		r.harm, losses = corrupts, []string{"Kubernetes forgets the attachment, so a disk that is still attached stays so, and may be attached twice"}
	case names.VS:
		losses = []string{"no data by itself, but its content and the snapshot may be leaked, and a restore from it that is under way fails"}
	case names.VSC:
		losses = []string{"no data, but the snapshot is leaked in the storage system"}
	}
	for _, finalizer := range object.GetFinalizers() {
		if !strings.Contains(finalizer, "kubernetes.io/") && !isAttachers(finalizer) || len(losses) == 0 {
			losses = append(losses, "whatever the owner of "+finalizer+" had yet to clean up is left behind")
		}
	}
	if len(losses) == 0 {
		return nil
	}
	r.destroys = strings.Join(losses, "; ")
	return []remedy{r}
}

func isAttachers(finalizer string) bool { return strings.HasPrefix(finalizer, "external-attacher/") }

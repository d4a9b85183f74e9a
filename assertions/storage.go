package assertions

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/names"
)

// ClaimBound asserts that a claim, given as NAME or NAMESPACE/NAME, is Bound to a volume
// that exists and is bound to it in turn.
func ClaimBound(c Cluster, name string) bool {
	c.Helper()
	ref := qualify(names.PVC, name)
	return Phase(c, ref, string(corev1.ClaimBound)) && expect(c, ref, func(object runtime.Object) string {
		claim, ok := object.(*corev1.PersistentVolumeClaim)
		if !ok || claim.Spec.VolumeName == "" {
			return "is Bound, but names no volume"
		}
		object, err := c.Object("pv/" + claim.Spec.VolumeName)
		if err != nil {
			return fmt.Sprintf("is Bound, but its volume cannot be read: %v", err)
		}
		volume, ok := object.(*corev1.PersistentVolume)
		if !ok {
			return fmt.Sprintf("is Bound, but its pv/%s does not exist", claim.Spec.VolumeName)
		}
		if back := volume.Spec.ClaimRef; back == nil || back.Namespace != claim.Namespace ||
			back.Name != claim.Name || back.UID != claim.UID {
			return fmt.Sprintf("is Bound, but the claimRef of its pv/%s does not point back at it", volume.Name)
		}
		return ""
	})
}

// ClaimPending asserts that a claim, given as NAME or NAMESPACE/NAME, is Pending.
func ClaimPending(c Cluster, name string) bool {
	c.Helper()
	return Phase(c, qualify(names.PVC, name), string(corev1.ClaimPending))
}

// PodRunning asserts that a pod, given as NAME or NAMESPACE/NAME, is Running.
func PodRunning(c Cluster, name string) bool {
	c.Helper()
	return Phase(c, qualify(names.Pod, name), string(corev1.PodRunning))
}

// Attached asserts that a VolumeAttachment says that a volume is attached to a node. The
// reference is to the volume or to its claim.
func Attached(c Cluster, ref, node string) bool {
	c.Helper()
	return expect(c, ref, func(object runtime.Object) string {
		var volume string
		switch object := object.(type) {
		case *corev1.PersistentVolume:
			volume = object.Name
		case *corev1.PersistentVolumeClaim:
			volume = object.Spec.VolumeName
			if volume == "" {
				return "is not attached to " + node + ": it has no volume"
			}
		default:
			return "is neither a pv nor a pvc"
		}
		attachments, err := c.Objects(names.VA)
		if err != nil {
			return fmt.Sprintf("has attachments that cannot be read: %v", err)
		}
		var found []string
		for _, object := range attachments {
			attachment, ok := object.(*storagev1.VolumeAttachment)
			if !ok || attachment.Spec.Source.PersistentVolumeName == nil ||
				*attachment.Spec.Source.PersistentVolumeName != volume {
				continue
			}
			switch status, to := attachment.Status, attachment.Spec.NodeName; {
			case status.Attached && to == node:
				return ""
			case status.Attached:
				found = append(found, "it is attached to "+to)
			case status.AttachError != nil:
				found = append(found, fmt.Sprintf("attaching to %s failed with %q", to, status.AttachError.Message))
			default:
				found = append(found, "its VolumeAttachment for "+to+" has attached: false")
			}
		}
		if len(found) == 0 {
			found = []string{"it has no VolumeAttachment"}
		}
		return "is not attached to " + node + ": " + strings.Join(found, "; ")
	})
}

// qualify turns a name into a reference. It also accepts a reference, since passing one is an easy mistake.
func qualify(kind, name string) string {
	return kind + "/" + strings.TrimPrefix(name, kind+"/")
}

package audit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func outOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

// byUser reports whether the scenario itself took step n.
func (l *ledger) byUser(n int) bool { return l.at(n).Process == blameUser }

// attachRequired is true of a driver that has no CSIDriver object.
func (l *ledger) attachRequired(driver string) bool {
	object := l.csiDrivers[driver]
	return object == nil || object.Spec.AttachRequired == nil || *object.Spec.AttachRequired
}

// liveClaim gives the claim of a volume's claimRef, unless it is gone or has another volume.
func (l *ledger) liveClaim(volume *corev1.PersistentVolume) *claimRecord {
	ref := volume.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	c := l.claims.named(ref.Namespace, ref.Name)
	if c == nil || c.removed > 0 || c.UID != ref.UID || c.Spec.VolumeName != "" && c.Spec.VolumeName != volume.Name {
		return nil
	}
	return c
}

// isFor reports whether the provisioner derived the family's name from a claim's UID, whole or cut short.
func (f *family) isFor(uid types.UID) bool {
	tail := f.name[strings.LastIndexByte(f.name, '-')+1:]
	return uid != "" && (strings.HasSuffix(f.name, string(uid)) || tail != "" && tail[0] == uid[0] && strings.HasPrefix(strings.ReplaceAll(string(uid), "-", ""), tail))
}

// claimOf gives the claim that a family was made for, or nil.
func (l *ledger) claimOf(f *family) *claimRecord {
	if at := slices.IndexFunc(l.claims.all, func(c *claimRecord) bool { return f.isFor(c.UID) }); at >= 0 {
		return l.claims.all[at]
	}
	return nil
}

func (p *podRecord) finished() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (p *podRecord) claimNames() (names []string) {
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, p.Name+"-"+volume.Name)
		}
	}
	return names
}

func (p *podRecord) uses(namespace, name string) bool {
	return p.Namespace == namespace && slices.Contains(p.claimNames(), name)
}

// usersOf gives every pod that has named the claim, oldest first.
func (l *ledger) usersOf(c *claimRecord) []*podRecord {
	return l.podsByClaim[types.NamespacedName{Namespace: c.Namespace, Name: c.Name}]
}

// mayUse reports whether a pod names a claim that has ever had the disk.
func (l *ledger) mayUse(p *podRecord, k *disk) bool {
	return slices.ContainsFunc(k.volumeNames, func(volume string) bool {
		return slices.ContainsFunc(l.claimsByVolume[volume], func(c *claimRecord) bool { return p.uses(c.Namespace, c.Name) })
	})
}

// wantedOn reports whether a pod that is still on the node may need the disk.
func (l *ledger) wantedOn(node string, k *disk) bool {
	return slices.ContainsFunc(l.node(node).pods, func(p *podRecord) bool {
		return p.removed == 0 && (!p.finished() || p.deleted > 0) && l.mayUse(p, k)
	})
}

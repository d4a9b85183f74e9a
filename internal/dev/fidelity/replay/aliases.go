package replay

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// aliasTable gives the UIDs, generated names and volume ids of one side aliases that are the same on both sides. For
// example, the second PVC named data has the UID <data#2>, and gets the PV pvc-<data#2>.
type aliasTable struct {
	// aliases may themselves hold words that have an alias.
	aliases map[string]string
	counts  map[string]int
}

var word = regexp.MustCompile(`[0-9a-z][0-9a-z-]{5,}`)

func (n aliasTable) shared(text string) string {
	return word.ReplaceAllStringFunc(text, func(word string) string {
		if alias, ok := n.aliases[word]; ok {
			return n.shared(alias)
		}
		return word
	})
}

// local is the inverse of shared.
func (n aliasTable) local(text string) string {
	if !strings.Contains(text, "<") {
		return text
	}
	var pairs []string
	for word := range n.aliases {
		pairs = append(pairs, n.shared(word), word)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (n aliasTable) number(name string) string {
	n.counts[name]++
	return fmt.Sprintf("<%s#%d>", name, n.counts[name])
}

func (n aliasTable) learn(object metav1.Object) {
	uid, name := string(object.GetUID()), object.GetName()
	if n.aliases[uid] != "" {
		return
	}
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		n.aliases[uid] = n.number(strings.TrimPrefix(object.Namespace+"/"+name, "default/"))
		n.aliases["pvc-"+uid] = "pvc-" + n.aliases[uid]
	case *snapshotv1.VolumeSnapshot:
		n.aliases[uid] = n.number("vs " + strings.TrimPrefix(object.Namespace+"/"+name, "default/"))
		n.aliases["snapshot-"+uid], n.aliases["snapcontent-"+uid] = "snapshot-"+n.aliases[uid], "snapcontent-"+n.aliases[uid]
	case *storagev1.CSIStorageCapacity:
		n.aliases[uid] = "<uid>"
		if object.GenerateName != "" {
			n.aliases[name] = n.number(object.StorageClassName + " at " + metav1.FormatLabelSelector(object.NodeTopology))
		}
	case *corev1.Pod:
		n.aliases[uid] = "<uid of " + name + ">"
		for _, volume := range object.Spec.Volumes {
			if volume.CSI != nil {
				n.aliases[fmt.Sprintf("csi-%x", sha256.Sum256([]byte(uid+volume.Name)))] = "<" + volume.Name + " of " + name + ">"
			}
		}
		if hash := object.Labels["pod-template-hash"]; hash != "" {
			n.aliases[name] = n.number("pod of " + strings.TrimSuffix(object.GenerateName, "-"+hash+"-"))
		}
	case *storagev1.VolumeAttachment:
		if strings.HasPrefix(name, "csi-") {
			n.aliases[name] = fmt.Sprintf("<%s on %s>", ptr.Deref(object.Spec.Source.PersistentVolumeName, "inline"),
				object.Spec.NodeName)
		}
	}
}

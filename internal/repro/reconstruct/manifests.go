package reconstruct

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/repro/dump"
)

// parameters returns those of the volume's StorageClass. It leaves out what the provisioner adds to a request by
// itself.
func (v *volume) parameters() map[string]string {
	parameters := ownParameters(v.request.GetParameters())
	if v.request == nil {
		maps.Copy(parameters, v.dumpedParameters)
	}
	if fsType := v.capability.GetMount().GetFsType(); fsType != "" {
		parameters["csi.storage.k8s.io/fstype"] = printable(fsType)
	}
	for role, secret := range map[string]precondition{"provisioner": v.createSecret, "controller-publish": v.publishSecret} {
		if secret.Name != "" {
			parameters["csi.storage.k8s.io/"+role+"-secret-name"] = secret.Name
			parameters["csi.storage.k8s.io/"+role+"-secret-namespace"] = secret.Namespace
		}
	}
	return parameters
}

func (v *volume) mutableParameters() map[string]string {
	return ownParameters(v.request.GetMutableParameters())
}

func ownParameters(logged map[string]string) map[string]string {
	parameters := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(logged)) {
		if key != "" && !strings.HasPrefix(key, "csi.storage.k8s.io/") && len(parameters) < 511 {
			parameters[printable(key)] = printable(logged[key])
		}
	}
	return parameters
}

func (v *volume) mountOptions() (options []string) {
	for _, flag := range v.capability.GetMount().GetMountFlags() {
		options = append(options, printable(flag))
	}
	return options
}

func (v *volume) isBlock() bool { return v.block || v.capability.GetBlock() != nil }

func (v *volume) size() int64 {
	return cmp.Or(max(v.request.GetCapacityRange().GetRequiredBytes(), 0), v.bytes, 1<<30)
}

func emptyCSINode(name string) record.Command {
	return apply.Object(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func (n precondition) secret() record.Command {
	return apply.Object(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: n.Namespace, Name: n.Name}})
}

func (inv *inventory) classOf(v *volume) record.Command {
	v = cmp.Or(inv.classes[v.class], v)
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: v.class}, Provisioner: inv.driver.name, Parameters: v.parameters(),
		MountOptions: v.mountOptions(),
	}
	if v.retain {
		class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	}
	if v.waitsForPod {
		class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	return apply.Object(class)
}

func (inv *inventory) attributesOf(v *volume) record.Command {
	return apply.Object(&storagev1.VolumeAttributesClass{
		ObjectMeta: metav1.ObjectMeta{Name: v.attributes}, DriverName: inv.driver.name, Parameters: v.mutableParameters(),
	})
}

func (v *volume) claimSpec() corev1.PersistentVolumeClaimSpec {
	size := resource.NewQuantity(v.size(), resource.BinarySI)
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: &v.class,
		VolumeName: v.static,
		Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *size}},
	}
	if v.request == nil {
		dump.Fit(&spec, v.dumped)
	}
	if !v.selects {
		spec.Selector = nil
	} else if spec.Selector == nil {
		spec.Selector = apply.SomeSelector()
	}
	spec.DataSource = v.source
	if v.original != nil {
		spec.DataSource.Name = v.original.claim
	}
	switch mode := v.capability.GetAccessMode().GetMode(); {
	case v.shared || mode == csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		spec.AccessModes[0] = corev1.ReadWriteMany
	case mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		spec.AccessModes[0] = corev1.ReadOnlyMany
	case mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER:
		spec.AccessModes[0] = corev1.ReadWriteOncePod
	}
	if v.attributes != "" {
		spec.VolumeAttributesClassName = &v.attributes
	}
	if v.isBlock() {
		spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
	return spec
}

func (inv *inventory) claimOf(v *volume) record.Command {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: v.claim},
		Spec: v.claimSpec()}
	return apply.Object(claim)
}

// originalOf is the PVC of which a restored volume's source is a snapshot.
func (v *volume) originalOf() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: v.source.Name + "-original"},
		Spec: v.claimSpec()}
	claim.Spec.DataSource, claim.Spec.StorageClassName = nil, new(originalClass)
	return claim
}

// originalClass names the classes for the sources of restores. It binds at once, whatever the log's class does.
const originalClass = "original"

func (inv *inventory) originalClasses() []record.Command {
	meta := metav1.ObjectMeta{Name: originalClass}
	return []record.Command{
		apply.Object(&storagev1.StorageClass{ObjectMeta: meta, Provisioner: inv.driver.name}),
		apply.Object(&snapshotv1.VolumeSnapshotClass{ObjectMeta: meta, Driver: inv.driver.name, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete}),
	}
}

func (inv *inventory) staticVolumeOf(v *volume) record.Command {
	spec := v.claimSpec()
	static := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: v.static}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: spec.AccessModes, Capacity: spec.Resources.Requests, StorageClassName: v.class,
		VolumeMode: spec.VolumeMode,
	}}
	static.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: inv.driver.name, VolumeHandle: v.static}
	if v.reclaimed {
		static.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": inv.driver.name}
		static.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	}
	if v.publishSecret.Name != "" {
		static.Spec.CSI.ControllerPublishSecretRef = &corev1.SecretReference{Namespace: v.publishSecret.Namespace,
			Name: v.publishSecret.Name}
	}
	return apply.Object(static)
}

func (inv *inventory) podOf(v *volume, name, node string) record.Command {
	meta := metav1.ObjectMeta{Namespace: v.namespace, Name: name}
	return apply.Pod{Meta: meta, Claim: v.claim, Node: node, Block: v.isBlock(), Scheduled: v.waitsForPod}.Command()
}

func (inv *inventory) foreignAttachmentOf(m *message) record.Command {
	return apply.Object(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: m.key.node},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: apply.ValidOr(m.Owner[:min(len(m.Owner), 63)], "other.csi.io"), NodeName: inv.nodes[0],
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &m.key.node},
		},
	})
}

func (inv *inventory) attachingDriver() record.Command {
	return apply.Object(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: inv.driver.name}})
}

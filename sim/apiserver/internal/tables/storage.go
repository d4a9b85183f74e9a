package tables

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

var storage = []Layout{
	layout("Name, Capacity, Access Modes, Reclaim Policy, Status, Claim, StorageClass, VolumeAttributesClass, Reason, Age, +VolumeMode",
		func(pv *corev1.PersistentVolume, now clock) row {
			var claim string
			if ref := pv.Spec.ClaimRef; ref != nil {
				claim = ref.Namespace + "/" + ref.Name
			}
			return row{
				pv.Name, pv.Spec.Capacity.Storage().String(), accessModes(pv.Spec.AccessModes),
				string(pv.Spec.PersistentVolumeReclaimPolicy),
				unlessTerminating(pv, string(pv.Status.Phase)), claim, volume.GetPersistentVolumeClass(pv),
				ptr.Deref(pv.Spec.VolumeAttributesClassName, unset), pv.Status.Reason, now.age(pv),
				string(ptr.Deref(pv.Spec.VolumeMode, unset)),
			}
		}),
	layout("Name, Status, Volume, Capacity, Access Modes, StorageClass, VolumeAttributesClass, Age, +VolumeMode",
		func(claim *corev1.PersistentVolumeClaim, now clock) row {
			var capacity, modes string
			if claim.Spec.VolumeName != "" {
				capacity, modes = claim.Status.Capacity.Storage().String(), accessModes(claim.Status.AccessModes)
			}
			return row{
				claim.Name, unlessTerminating(claim, string(claim.Status.Phase)), claim.Spec.VolumeName, capacity, modes,
				volume.GetPersistentVolumeClaimClass(claim), ptr.Deref(claim.Spec.VolumeAttributesClassName, unset),
				now.age(claim), string(ptr.Deref(claim.Spec.VolumeMode, unset)),
			}
		}),
	layout("Name, Provisioner, ReclaimPolicy, VolumeBindingMode, AllowVolumeExpansion, Age",
		func(class *storagev1.StorageClass, now clock) row {
			name := class.Name
			if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
				class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
				name += " (default)"
			}
			return row{
				name, class.Provisioner, string(ptr.Deref(class.ReclaimPolicy, "")), string(ptr.Deref(class.VolumeBindingMode, "")),
				ptr.Deref(class.AllowVolumeExpansion, false), now.age(class),
			}
		}),
	layout("Name, Attacher, PV, Node, Attached:boolean, Age", func(attachment *storagev1.VolumeAttachment, now clock) row {
		spec := attachment.Spec
		return row{attachment.Name, spec.Attacher, ptr.Deref(spec.Source.PersistentVolumeName, ""), spec.NodeName,
			attachment.Status.Attached, now.age(attachment)}
	}),
	layout("Name, DriverName, Age", func(class *storagev1.VolumeAttributesClass, now clock) row {
		return row{class.Name, class.DriverName, now.age(class)}
	}),
	layout("Name, Drivers:integer, Age", func(node *storagev1.CSINode, now clock) row {
		return row{node.Name, int64(len(node.Spec.Drivers)), now.age(node)}
	}),
	layout("Name, AttachRequired:boolean, PodInfoOnMount:boolean, StorageCapacity:boolean, TokenRequests, RequiresRepublish:boolean, Modes, Age",
		func(driver *storagev1.CSIDriver, now clock) row {
			spec, audiences := driver.Spec, unset
			if spec.TokenRequests != nil {
				audiences = list(spec.TokenRequests, func(request storagev1.TokenRequest) string { return request.Audience })
			}
			modes := list(spec.VolumeLifecycleModes, func(mode storagev1.VolumeLifecycleMode) string { return string(mode) })
			return row{
				driver.Name, ptr.Deref(spec.AttachRequired, true), ptr.Deref(spec.PodInfoOnMount, false),
				ptr.Deref(spec.StorageCapacity, false),
				audiences, ptr.Deref(spec.RequiresRepublish, false), cmp.Or(modes, none), now.age(driver),
			}
		}),
}

func accessModes(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for _, known := range []struct {
		mode  corev1.PersistentVolumeAccessMode
		short string
	}{{corev1.ReadWriteOnce, "RWO"}, {corev1.ReadOnlyMany, "ROX"}, {corev1.ReadWriteMany, "RWX"}, {corev1.ReadWriteOncePod, "RWOP"}} {
		if slices.Contains(modes, known.mode) {
			short = append(short, known.short)
		}
	}
	return strings.Join(short, ",")
}

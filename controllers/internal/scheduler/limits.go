package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/nodevolumelimits/csi.go: Filter, filterAttachableVolumes, getCSIDriverInfo,
//     getCSIDriverInfoFromSC, getNodeVolumeAttachmentInfo
//
// Differs on purpose: a CSIDriver's preventPodSchedulingIfMissing is honoured, although it is newer than Kubernetes
// 1.34.

var translator = csitranslation.New()

// countedVolume is a volume that counts towards a driver's attach limit. A volume that is not provisioned yet is
// identified by its claim.
type countedVolume struct{ driver, handle, claim string }

// nodeVolumeLimits keeps a node within the limits in its CSINode. A node whose driver has not registered yet has no
// limit, and so takes any number of pods, unless the CSIDriver sets preventPodSchedulingIfMissing.
func (s *scheduler) nodeVolumeLimits(pod *v1.Pod) filter {
	wanted := s.countedVolumes(pod)
	var drivers []string
	for _, volume := range wanted {
		drivers = append(drivers, volume.driver)
	}
	slices.Sort(drivers)
	drivers = slices.Compact(drivers)

	return func(info *nodeInfo) *rejection {
		for _, name := range drivers {
			registered := s.registration(info.node.Name, name)
			switch {
			case registered == nil:
				if driver, err := s.drivers.Get(name); err == nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) {
					return resolvable(name+" CSI driver is not installed on the node", limitsChanged)
				}
			case registered.Allocatable != nil && registered.Allocatable.Count != nil:
				if s.exceeds(info, name, wanted, int(*registered.Allocatable.Count)) {
					return resolvable("node(s) exceed max volume count", limitsChanged)
				}
			}
		}
		return nil
	}
}

func (s *scheduler) registration(node, driver string) *storagev1.CSINodeDriver {
	if csiNode, err := s.csiNodes.Get(node); err == nil {
		for i := range csiNode.Spec.Drivers {
			if csiNode.Spec.Drivers[i].Name == driver {
				return &csiNode.Spec.Drivers[i]
			}
		}
	}
	return nil
}

// exceeds counts the volumes of the node's pods, and the volumes that are still attached although their pods have
// gone. As upstream, a new pod shares a volume of the first kind for free, but one of the second kind is counted
// twice.
func (s *scheduler) exceeds(info *nodeInfo, driver string, wanted []countedVolume, limit int) bool {
	used, added := sets.New[countedVolume](), sets.New[countedVolume]()
	for _, placed := range info.pods {
		for _, volume := range s.countedVolumes(placed.pod) {
			if volume.driver == driver {
				used.Insert(volume)
			}
		}
	}
	for _, volume := range wanted {
		if volume.driver == driver && !used.Has(volume) {
			added.Insert(volume)
		}
	}
	attachments, err := s.attachmentIndex.ByIndex(attachmentsByNode, info.node.Name)
	utilruntime.Must(err)
	for _, object := range attachments {
		spec := object.(*storagev1.VolumeAttachment).Spec
		volume, err := s.volumes.Get(ptr.Deref(spec.Source.PersistentVolumeName, ""))
		if err == nil && spec.Attacher == driver && volume.Spec.CSI != nil {
			used.Insert(countedVolume{driver: driver, handle: volume.Spec.CSI.VolumeHandle})
		}
	}
	return len(added) > 0 && len(used)+len(added) > limit
}

// countedVolumes covers claims, generic ephemeral volumes, and inline in-tree volumes that a
// CSI driver has taken over. Inline CSI volumes are never attached, and do not count.
func (s *scheduler) countedVolumes(pod *v1.Pod) []countedVolume {
	var volumes []countedVolume
	for i := range pod.Spec.Volumes {
		source := &pod.Spec.Volumes[i]
		var counted countedVolume
		if name := claimName(pod, source); name != "" {
			counted = s.countedClaim(pod.Namespace, name)
		} else if translator.IsInlineMigratable(source) {
			if volume, err := translator.TranslateInTreeInlineVolumeToCSI(s.logger, source, pod.Namespace); err == nil {
				counted = s.countedPersistentVolume(volume)
			}
		}
		if counted.driver != "" {
			volumes = append(volumes, counted)
		}
	}
	return volumes
}

func (s *scheduler) countedClaim(namespace, name string) countedVolume {
	claim, err := s.claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		return countedVolume{}
	}
	if volume, err := s.volumes.Get(claim.Spec.VolumeName); err == nil {
		return s.countedPersistentVolume(volume)
	}
	class, err := s.classes.Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return countedVolume{}
	}
	driver := class.Provisioner
	if migrated, err := translator.GetCSINameFromInTreeName(driver); err == nil {
		driver = migrated
	}
	return countedVolume{driver: driver, claim: objectKey(namespace, name)}
}

func (s *scheduler) countedPersistentVolume(volume *v1.PersistentVolume) countedVolume {
	if volume.Spec.CSI == nil && translator.IsPVMigratable(volume) {
		if translated, err := translator.TranslateInTreePVToCSI(s.logger, volume); err == nil {
			volume = translated
		}
	}
	if volume.Spec.CSI == nil {
		return countedVolume{}
	}
	return countedVolume{driver: volume.Spec.CSI.Driver, handle: volume.Spec.CSI.VolumeHandle}
}

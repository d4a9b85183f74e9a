package kinds

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// This validation follows k8s.io/kubernetes/pkg/apis/core/validation/validation.go.

func validatePod(pod *corev1.Pod) field.ErrorList {
	var p problems
	p.podSpec(specPath, &pod.Spec, pod.Name)
	return p.list
}

func (p *problems) podTemplate(at *field.Path, template *corev1.PodTemplateSpec) {
	p.add(ordered(metavalidation.ValidateLabels(template.Labels, at.Child("labels")))...)
	p.podSpec(at.Child("spec"), &template.Spec, "")
	if len(template.Spec.EphemeralContainers) > 0 {
		p.forbidden(at.Child("spec", "ephemeralContainers"), "ephemeral containers not allowed in pod template")
	}
}

// podSpec checks the fields that storage and scheduling read. Unlike the real server, it does not check probes,
// ports, environment, resources or security contexts.
// The name is empty for a template.
func (p *problems) podSpec(at *field.Path, spec *corev1.PodSpec, podName string) {
	volumes := p.podVolumes(at.Child("volumes"), spec.Volumes, podName)
	if len(spec.Containers) == 0 {
		p.required(at.Child("containers"), "")
	}
	names := sets.New[string]()
	check := func(list *field.Path, containers []corev1.Container) {
		for i := range containers {
			path, container := list.Index(i), &containers[i]
			if p.present(path.Child("name"), container.Name) {
				p.dnsLabel(path.Child("name"), container.Name)
			}
			p.present(path.Child("image"), container.Image)
			p.volumeMounts(path.Child("volumeMounts"), container, volumes)
			p.volumeDevices(path.Child("volumeDevices"), container, volumes)
			oneOf(p, path.Child("imagePullPolicy"), container.ImagePullPolicy, corev1.PullAlways,
				corev1.PullIfNotPresent, corev1.PullNever)
			if names.Has(container.Name) {
				p.add(field.Duplicate(path.Child("name"), container.Name))
			}
			names.Insert(container.Name)
		}
	}
	check(at.Child("containers"), spec.Containers)
	check(at.Child("initContainers"), spec.InitContainers)
	oneOf(p, at.Child("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways,
		corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	p.add(ordered(metavalidation.ValidateLabels(spec.NodeSelector, at.Child("nodeSelector")))...)
	if group := spec.SecurityContext.FSGroup; group != nil {
		p.invalid(at.Child("securityContext", "fsGroup"), *group, validation.IsValidGroupID(*group)...)
	}
	if policy := spec.SecurityContext.FSGroupChangePolicy; policy != nil {
		oneOf(p, at.Child("securityContext", "fsGroupChangePolicy"), *policy, corev1.FSGroupChangeAlways,
			corev1.FSGroupChangeOnRootMismatch)
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			p.nodeSelector(at.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"), required)
		}
	}
	if spec.NodeName != "" {
		p.subdomain(at.Child("nodeName"), spec.NodeName)
	}
	if seconds := spec.ActiveDeadlineSeconds; seconds != nil && (*seconds < 1 || *seconds > math.MaxInt32) {
		p.invalid(at.Child("activeDeadlineSeconds"), *seconds, validation.InclusiveRangeError(1, math.MaxInt32))
	}
	for i, toleration := range spec.Tolerations {
		p.toleration(at.Child("tolerations").Index(i), toleration)
	}
}

func (p *problems) toleration(path *field.Path, toleration corev1.Toleration) {
	operator := path.Child("operator")
	if toleration.Key != "" {
		p.qualifiedName(path.Child("key"), toleration.Key)
	} else if toleration.Operator != corev1.TolerationOpExists {
		p.invalid(operator, toleration.Operator,
			"operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
	}
	if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
		p.invalid(path.Child("effect"), toleration.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
	}
	switch toleration.Operator {
	case corev1.TolerationOpEqual, "":
		p.invalid(operator, toleration.Value, validation.IsValidLabelValue(toleration.Value)...)
	case corev1.TolerationOpExists:
		if toleration.Value != "" {
			p.invalid(operator, toleration.Value, "value must be empty when `operator` is 'Exists'")
		}
	default:
		oneOf(p, operator, toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
	}
	if toleration.Effect != "" {
		p.taintEffect(path.Child("effect"), toleration.Effect)
	}
}

func validatePodUpdate(_ Cluster, pod, old *corev1.Pod) field.ErrorList {
	var p problems
	const noContainerChange = "pod updates may not add or remove containers"
	switch {
	case len(pod.Spec.Containers) != len(old.Spec.Containers):
		p.forbidden(specPath.Child("containers"), noContainerChange)
		return p.list
	case len(pod.Spec.InitContainers) != len(old.Spec.InitContainers):
		p.forbidden(specPath.Child("initContainers"), noContainerChange)
		return p.list
	case same(&pod.Spec, &old.Spec):
		return nil
	}
	for i, container := range pod.Spec.Containers {
		p.present(specPath.Child("containers").Index(i).Child("image"), container.Image)
	}
	for i, container := range pod.Spec.InitContainers {
		p.present(specPath.Child("initContainers").Index(i).Child("image"), container.Image)
	}
	switch path, deadline, was := specPath.Child("activeDeadlineSeconds"), pod.Spec.ActiveDeadlineSeconds, old.Spec.ActiveDeadlineSeconds; {
	case was != nil && deadline == nil:
		p.invalid(path, deadline, "must not update from a positive integer to nil value")
	case was != nil && *deadline > *was:
		p.invalid(path, *deadline, "must be less than or equal to previous value")
		return p.list
	}
	if slices.ContainsFunc(old.Spec.Tolerations, func(was corev1.Toleration) bool {
		return !slices.ContainsFunc(pod.Spec.Tolerations,
			func(toleration corev1.Toleration) bool { return toleration.MatchToleration(&was) })
	}) {
		p.forbidden(specPath.Child("tolerations"), "existing toleration can not be modified except its tolerationSeconds")
	} else {
		for i, toleration := range pod.Spec.Tolerations {
			p.toleration(specPath.Child("tolerations").Index(i), toleration)
		}
	}
	for i, gate := range pod.Spec.SchedulingGates {
		if !slices.Contains(old.Spec.SchedulingGates, gate) {
			p.forbidden(specPath.Child("schedulingGates").Index(i).Child("name"),
				fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
		}
	}

	// The changes that are allowed are undone. Any difference that remains is forbidden.
	rest := pod.Spec.DeepCopy()
	for i := range rest.Containers {
		rest.Containers[i].Image = old.Spec.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = old.Spec.InitContainers[i].Image
	}
	rest.ActiveDeadlineSeconds, rest.Tolerations, rest.SchedulingGates = old.Spec.ActiveDeadlineSeconds, old.Spec.Tolerations, old.Spec.SchedulingGates
	if len(old.Spec.SchedulingGates) > 0 {
		rest.NodeSelector, rest.Affinity = old.Spec.NodeSelector, old.Spec.Affinity
	}
	if !same(rest, &old.Spec) {
		p.forbidden(specPath, "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"+
			"`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),"+
			"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n"+internalDiff(&old.Spec, rest))
	}
	return p.list
}

// podVolumes returns the volumes that are valid. A mount of any other is reported as not found.
func (p *problems) podVolumes(list *field.Path, volumes []corev1.Volume, podName string) map[string]*corev1.VolumeSource {
	valid := map[string]*corev1.VolumeSource{}
	ephemeralClaims := sets.New[string]()
	for _, volume := range volumes {
		if volume.Ephemeral != nil && podName != "" {
			ephemeralClaims.Insert(podName + "-" + volume.Name)
		}
	}
	for i := range volumes {
		path, volume, before := list.Index(i), &volumes[i], len(p.list)
		p.podSource(path, volume, podName)
		if p.present(path.Child("name"), volume.Name) {
			p.dnsLabel(path.Child("name"), volume.Name)
		}
		if valid[volume.Name] != nil {
			p.add(field.Duplicate(path.Child("name"), volume.Name))
		}
		if len(p.list) == before {
			valid[volume.Name] = &volume.VolumeSource
		}
		if claim := volume.PersistentVolumeClaim; claim != nil && ephemeralClaims.Has(claim.ClaimName) {
			p.invalid(path.Child("persistentVolumeClaim", "claimName"), claim.ClaimName,
				"must not reference a PVC that gets created for an ephemeral volume")
		}
	}
	return valid
}

func (p *problems) volumeMounts(list *field.Path, container *corev1.Container, volumes map[string]*corev1.VolumeSource) {
	for i, mount := range container.VolumeMounts {
		path := list.Index(i)
		p.present(path.Child("name"), mount.Name)
		if volumes[mount.Name] == nil {
			p.add(field.NotFound(path.Child("name"), mount.Name))
		}
		p.present(path.Child("mountPath"), mount.MountPath)
		if slices.ContainsFunc(container.VolumeMounts[:i],
			func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath }) {
			p.invalid(path.Child("mountPath"), mount.MountPath, "must be unique")
		}
		if slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == mount.Name }) {
			p.invalid(path.Child("name"), mount.Name, "must not already exist in volumeDevices")
		}
		if slices.ContainsFunc(container.VolumeDevices,
			func(device corev1.VolumeDevice) bool { return device.DevicePath == mount.MountPath }) {
			p.invalid(path.Child("mountPath"), mount.MountPath, "must not already exist as a path in volumeDevices")
		}
		// From here on the real server leaves the index out of most paths.
		p.descendingPath(list.Child("subPath"), mount.SubPath)
		if mount.SubPathExpr != "" && mount.SubPath != "" {
			p.invalid(path.Child("subPathExpr"), mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		p.descendingPath(list.Child("subPathExpr"), mount.SubPathExpr)

		propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
		oneOf(p, list.Child("mountPropagation"), propagation, corev1.MountPropagationBidirectional,
			corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
		privileged := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
		if propagation == corev1.MountPropagationBidirectional && !privileged {
			p.forbidden(list.Child("mountPropagation"), "Bidirectional mount propagation is available only to privileged containers")
		}
		switch path, mode := list.Child("recursiveReadOnly"), ptr.Deref(mount.RecursiveReadOnly,
			corev1.RecursiveReadOnlyDisabled); mode {
		case corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible:
			if !mount.ReadOnly {
				p.forbidden(path, "may only be specified when readOnly is true")
			}
			if propagation != corev1.MountPropagationNone {
				p.forbidden(path, "may only be specified when mountPropagation is None or not specified")
			}
		default:
			oneOf(p, path, mode, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
		}
	}
}

func (p *problems) volumeDevices(list *field.Path, container *corev1.Container, volumes map[string]*corev1.VolumeSource) {
	for i, device := range container.VolumeDevices {
		name, devicePath, earlier := list.Index(i).Child("name"), list.Index(i).Child("devicePath"), container.VolumeDevices[:i]
		p.present(name, device.Name)
		if slices.ContainsFunc(earlier, func(other corev1.VolumeDevice) bool { return other.Name == device.Name }) {
			p.invalid(name, device.Name, "must be unique")
		}
		if source := volumes[device.Name]; source == nil {
			p.add(field.NotFound(name, device.Name))
		} else if source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			p.invalid(name, device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		p.present(devicePath, device.DevicePath)
		if slices.ContainsFunc(earlier, func(other corev1.VolumeDevice) bool { return other.DevicePath == device.DevicePath }) {
			p.invalid(devicePath, device.DevicePath, "must be unique")
		}
		if hasBacksteps(device.DevicePath) {
			p.invalid(devicePath, device.DevicePath, "can not contain backsteps ('..')")
		}
		if slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == device.Name }) {
			p.invalid(name, device.Name, "must not already exist in volumeMounts")
		}
		if slices.ContainsFunc(container.VolumeMounts,
			func(mount corev1.VolumeMount) bool { return mount.MountPath == device.DevicePath }) {
			p.invalid(devicePath, device.DevicePath, "must not already exist as a path in volumeMounts")
		}
	}
}

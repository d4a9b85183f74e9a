package describe

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// pod leaves out what is not simulated: addresses, ports, probes, environment and resources.
func (p printer) pod(pod *corev1.Pod) {
	node := none
	if pod.Spec.NodeName != "" {
		node = pod.Spec.NodeName + "/" + pod.Status.HostIP
	}
	p.row(0, "Name:", pod.Name)
	p.row(0, "Namespace:", pod.Namespace)
	p.row(0, "Priority:", fmt.Sprint(ptr.Deref(pod.Spec.Priority, 0)))
	p.optionalRow(0, "Service Account:", pod.Spec.ServiceAccountName)
	p.row(0, "Node:", node)
	if pod.Status.StartTime != nil {
		p.row(0, "Start Time:", date(*pod.Status.StartTime))
	}
	p.labels(0, pod)
	phase := pod.Status.Phase
	if pod.DeletionTimestamp == nil || phase == corev1.PodFailed || phase == corev1.PodSucceeded {
		p.row(0, "Status:", string(phase))
	} else {
		p.status(pod, string(phase))
		p.row(0, "Termination Grace Period:", fmt.Sprintf("%ds", ptr.Deref(pod.DeletionGracePeriodSeconds, 0)))
	}
	p.optionalRow(0, "Reason:", pod.Status.Reason)
	p.optionalRow(0, "Message:", pod.Status.Message)
	if owner := metav1.GetControllerOf(pod); owner != nil {
		p.row(0, "Controlled By:", owner.Kind+"/"+owner.Name)
	}
	p.containers("Init Containers:", pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
	p.containers("Containers:", pod.Spec.Containers, pod.Status.ContainerStatuses)
	if len(pod.Status.Conditions) > 0 {
		p.row(0, "Conditions:")
		p.row(1, "Type", "Status")
	}
	for _, condition := range pod.Status.Conditions {
		p.row(1, string(condition.Type)+" ", string(condition.Status))
	}
	p.heading(0, "Volumes:", len(pod.Spec.Volumes))
	for _, volume := range pod.Spec.Volumes {
		p.row(1, volume.Name+":")
		p.podVolume(volume.VolumeSource)
	}
	p.optionalRow(0, "QoS Class:", string(pod.Status.QOSClass))
	p.list(0, "Node-Selectors:", pairs(pod.Spec.NodeSelector, "="))
	var tolerations []string
	for _, t := range pod.Spec.Tolerations {
		text := (&corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}).ToString()
		text = strings.TrimSuffix(text, ":")
		if t.Operator == corev1.TolerationOpExists {
			text = strings.TrimSpace(text + " op=Exists")
		}
		if t.TolerationSeconds != nil {
			text += fmt.Sprintf(" for %ds", *t.TolerationSeconds)
		}
		tolerations = append(tolerations, text)
	}
	p.list(0, "Tolerations:", tolerations)
}

// optionalRow writes a row only if it has a value.
func (p printer) optionalRow(level int, title, value string) {
	if value != "" {
		p.row(level, title, value)
	}
}

func (p printer) containers(title string, containers []corev1.Container, statuses []corev1.ContainerStatus) {
	if len(containers) > 0 {
		p.row(0, title)
	}
	for _, container := range containers {
		p.row(1, container.Name+":")
		p.row(2, "Image:", container.Image)
		at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name })
		if at >= 0 {
			p.containerStatus(statuses[at])
		}
		p.heading(2, "Mounts:", len(container.VolumeMounts))
		mounts := slices.Clone(container.VolumeMounts)
		slices.SortFunc(mounts, func(a, b corev1.VolumeMount) int { return strings.Compare(a.MountPath, b.MountPath) })
		for _, mount := range mounts {
			options := "rw"
			if mount.ReadOnly {
				options = "ro"
			}
			if mount.SubPath != "" {
				options += fmt.Sprintf(",path=%q", mount.SubPath)
			}
			p.row(3, mount.MountPath+" from "+mount.Name+" ("+options+")")
		}
		if len(container.VolumeDevices) > 0 {
			p.row(2, "Devices:")
		}
		for _, device := range container.VolumeDevices {
			p.row(3, device.DevicePath+" from "+device.Name)
		}
	}
}

func (p printer) containerStatus(status corev1.ContainerStatus) {
	switch state := status.State; {
	case state.Running != nil:
		p.row(2, "State:", "Running")
		p.row(3, "Started:", date(state.Running.StartedAt))
	case state.Terminated != nil:
		p.row(2, "State:", "Terminated")
		p.optionalRow(3, "Reason:", state.Terminated.Reason)
		p.optionalRow(3, "Message:", state.Terminated.Message)
		p.row(3, "Exit Code:", fmt.Sprint(state.Terminated.ExitCode))
		p.row(3, "Started:", date(state.Terminated.StartedAt))
		p.row(3, "Finished:", date(state.Terminated.FinishedAt))
	default:
		p.row(2, "State:", "Waiting")
		if state.Waiting != nil {
			p.optionalRow(3, "Reason:", state.Waiting.Reason)
		}
	}
	p.row(2, "Ready:", titleCaseBool(status.Ready))
	p.row(2, "Restart Count:", fmt.Sprint(status.RestartCount))
}

func (p printer) podVolume(source corev1.VolumeSource) {
	switch {
	case source.PersistentVolumeClaim != nil:
		p.row(2, "Type:", "PersistentVolumeClaim (a reference to a PersistentVolumeClaim in the same namespace)")
		p.row(2, "ClaimName:", source.PersistentVolumeClaim.ClaimName)
		p.row(2, "ReadOnly:", fmt.Sprint(source.PersistentVolumeClaim.ReadOnly))
	case source.CSI != nil:
		p.row(2, "Type:", csiType)
		p.row(2, "Driver:", source.CSI.Driver)
		p.row(2, "FSType:", ptr.Deref(source.CSI.FSType, ""))
		p.row(2, "ReadOnly:", fmt.Sprint(ptr.Deref(source.CSI.ReadOnly, false)))
		p.attributes(source.CSI.VolumeAttributes)
	case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
		spec := source.Ephemeral.VolumeClaimTemplate.Spec
		p.row(2, "Type:", "EphemeralVolume (an inline specification for a volume that gets created and deleted with the pod)")
		p.row(2, "StorageClass:", ptr.Deref(spec.StorageClassName, ""))
		p.row(2, "Volume:", spec.VolumeName)
		p.row(2, "VolumeMode:", string(ptr.Deref(spec.VolumeMode, "")))
	case source.EmptyDir != nil:
		limit := unset
		if source.EmptyDir.SizeLimit != nil {
			limit = source.EmptyDir.SizeLimit.String()
		}
		p.row(2, "Type:", "EmptyDir (a temporary directory that shares a pod's lifetime)")
		p.row(2, "Medium:", string(source.EmptyDir.Medium))
		p.row(2, "SizeLimit:", limit)
	case source.Secret != nil:
		p.row(2, "Type:", "Secret (a volume populated by a Secret)")
		p.row(2, "SecretName:", source.Secret.SecretName)
		p.row(2, "Optional:", fmt.Sprint(ptr.Deref(source.Secret.Optional, false)))
	case source.ConfigMap != nil:
		p.row(2, "Type:", "ConfigMap (a volume populated by a ConfigMap)")
		p.row(2, "Name:", source.ConfigMap.Name)
		p.row(2, "Optional:", fmt.Sprint(ptr.Deref(source.ConfigMap.Optional, false)))
	case source.HostPath != nil:
		p.hostPath(source.HostPath)
	default:
		p.fields(2, fieldsOf(&source))
	}
}

package kinds

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// These defaults follow k8s.io/kubernetes/pkg/apis/core/v1/defaults.go.

// defaultPod adds the defaults that a pod gets and a pod template does not.
func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	defaultPodSpec(spec)
	fill(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	eachContainer(spec, func(container *corev1.Container) {
		resources := &container.Resources
		for name, limit := range resources.Limits {
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			if _, ok := resources.Requests[name]; !ok {
				resources.Requests[name] = limit.DeepCopy()
			}
		}
		for i := range container.Ports {
			if port := &container.Ports[i]; spec.HostNetwork {
				fillZero(&port.HostPort, port.ContainerPort)
			}
		}
	})
	if status := &pod.Status; status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP) {
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	} else if len(status.PodIPs) > 0 {
		status.PodIP = status.PodIPs[0].IP
	}
}

func eachContainer(spec *corev1.PodSpec, visit func(*corev1.Container)) {
	for i := range spec.InitContainers {
		visit(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		visit(&spec.Containers[i])
	}
}

func defaultPodSpec(spec *corev1.PodSpec) {
	fillZero(&spec.DNSPolicy, corev1.DNSClusterFirst)
	fillZero(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	fillZero(&spec.SchedulerName, corev1.DefaultSchedulerName)
	fillZero(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	fill(&spec.SecurityContext, corev1.PodSecurityContext{})
	fill(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	eachContainer(spec, defaultContainer)
	for i := range spec.Volumes {
		defaultVolumeSource(&spec.Volumes[i].VolumeSource)
	}
}

func defaultContainer(container *corev1.Container) {
	fillZero(&container.ImagePullPolicy, pullPolicy(container.Image))
	fillZero(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	fillZero(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	roundUp(container.Resources.Requests)
	roundUp(container.Resources.Limits)
	for i := range container.Ports {
		fillZero(&container.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			fillZero(&variable.ValueFrom.FieldRef.APIVersion, "v1")
		}
	}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		if probe == nil {
			continue
		}
		fillZero(&probe.TimeoutSeconds, 1)
		fillZero(&probe.PeriodSeconds, 10)
		fillZero(&probe.SuccessThreshold, 1)
		fillZero(&probe.FailureThreshold, 3)
		if probe.HTTPGet != nil {
			fillZero(&probe.HTTPGet.Path, "/")
			fillZero(&probe.HTTPGet.Scheme, corev1.URISchemeHTTP)
		}
	}
}

// pullPolicy is Always for an image whose tag is, or defaults to, latest.
func pullPolicy(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || image != "" && !tagged && !pinned {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

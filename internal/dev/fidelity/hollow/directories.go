//go:build linux

package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/volume"
	"k8s.io/kubernetes/pkg/volume/emptydir"
)

// emptyDirectories gives a pod an emptyDir in place of a hostPath, local or nfs volume. Kubernetes' own plugins for those
// would reach outside the machine's folder.
type emptyDirectories struct{ volume.VolumePlugin }

func newEmptyDirectories() emptyDirectories {
	return emptyDirectories{emptydir.ProbeVolumePlugins()[0]}
}

func (emptyDirectories) GetPluginName() string { return "hollow/empty-directories" }

func (emptyDirectories) GetVolumeName(spec *volume.Spec) (string, error) { return spec.Name(), nil }

func (emptyDirectories) SupportsMountOption() bool { return true }

func (emptyDirectories) CanSupport(spec *volume.Spec) bool {
	if pv := spec.PersistentVolume; pv != nil {
		return pv.Spec.HostPath != nil || pv.Spec.Local != nil || pv.Spec.NFS != nil
	}
	return spec.Volume != nil && (spec.Volume.HostPath != nil || spec.Volume.NFS != nil)
}

func (p emptyDirectories) NewMounter(spec *volume.Spec, pod *corev1.Pod) (volume.Mounter, error) {
	empty := corev1.Volume{Name: spec.Name(), VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	return p.VolumePlugin.NewMounter(volume.NewSpecFromVolume(&empty), pod)
}

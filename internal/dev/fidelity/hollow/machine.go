//go:build linux

package main

import (
	"context"
	"path/filepath"
	"slices"

	cadvisorapi "github.com/google/cadvisor/info/v1"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	critesting "k8s.io/cri-api/pkg/apis/testing"
	_ "k8s.io/kubernetes/pkg/apis/core/install" // Events name their objects through this scheme.
	"k8s.io/kubernetes/pkg/kubelet"
	kubeletconfig "k8s.io/kubernetes/pkg/kubelet/apis/config"
	cadvisortesting "k8s.io/kubernetes/pkg/kubelet/cadvisor/testing"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	containertesting "k8s.io/kubernetes/pkg/kubelet/container/testing"
	"k8s.io/kubernetes/pkg/kubelet/prober"
	"k8s.io/kubernetes/pkg/kubelet/prober/results"
	kubeletutil "k8s.io/kubernetes/pkg/kubelet/util"
	"k8s.io/kubernetes/pkg/util/oom"
	"k8s.io/kubernetes/pkg/volume/configmap"
	"k8s.io/kubernetes/pkg/volume/csi"
	"k8s.io/kubernetes/pkg/volume/downwardapi"
	"k8s.io/kubernetes/pkg/volume/emptydir"
	"k8s.io/kubernetes/pkg/volume/projected"
	"k8s.io/kubernetes/pkg/volume/secret"
	"k8s.io/kubernetes/pkg/volume/util/hostutil"
	"k8s.io/kubernetes/pkg/volume/util/subpath"
)

// machine gives the kubelet a fake for each part of the machine that it would change.
func machine(ctx context.Context, root string, c *kubeletconfig.KubeletConfiguration) (*kubelet.Dependencies, error) {
	containers, err := loadRuntime(filepath.Join(*folder, "containers.json"))
	if err != nil {
		return nil, err
	}
	images := critesting.NewFakeImageService()
	images.SetFakeImageSize(1) // The kubelet refuses an image without a size.
	d := &kubelet.Dependencies{
		RemoteRuntimeService: containers,
		RemoteImageService:   images,
		CAdvisorInterface:    hardware{&cadvisortesting.Fake{}},
		ContainerManager:     cm.NewStubContainerManager(),
		OSInterface:          &containertesting.FakeOS{},
		OOMAdjuster:          oom.NewFakeOOMAdjuster(),
		Mounter:              newMounter(root),
		HostUtil:             privateHost{hostutil.NewHostUtil()},
		Subpather:            &subpath.FakeSubpath{},
		VolumePlugins: slices.Concat(csi.ProbeVolumePlugins(), emptydir.ProbeVolumePlugins(), secret.ProbeVolumePlugins(),
			configmap.ProbeVolumePlugins(), downwardapi.ProbeVolumePlugins(), projected.ProbeVolumePlugins()),
		PodStartupLatencyTracker:  kubeletutil.NewPodStartupLatencyTracker(),
		NodeStartupLatencyTracker: kubeletutil.NewNodeStartupLatencyTracker(),
		Recorder:                  &record.FakeRecorder{},
	}
	if *emptyVolumes {
		d.VolumePlugins = append(d.VolumePlugins, newEmptyDirectories())
	}
	recorder, err := connect(ctx, c, d)
	if err != nil {
		return nil, err
	}
	d.ProbeManager = noProbes{prober.NewManager(nil, results.NewManager(), results.NewManager(), results.NewManager(), nil, recorder)}
	d.TracerProvider = &recorderSwitch{dependencies: d, recorder: recorder}
	return d, nil
}

// recorderSwitch gives the kubelet its real recorder. NewMainKubelet opens /dev/kmsg unless its recorder is the fake.
// It asks for a tracer just after that check, and before it hands the recorder to the volume manager and the rest.
type recorderSwitch struct {
	noop.TracerProvider
	dependencies *kubelet.Dependencies
	recorder     record.EventRecorder
}

func (s *recorderSwitch) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	s.dependencies.Recorder = s.recorder
	return s.TracerProvider.Tracer(name, options...)
}

// hardware has room for any pod of a scenario.
type hardware struct{ *cadvisortesting.Fake }

func (hardware) MachineInfo() (*cadvisorapi.MachineInfo, error) {
	return &cadvisorapi.MachineInfo{NumCores: 64, MemoryCapacity: 256 << 30, BootID: *bootID}, nil
}

// privateHost looks at real files, but does not make the root directory a shared mount.
type privateHost struct{ hostutil.HostUtils }

func (privateHost) MakeRShared(string) error { return nil }

// noProbes starts no probe, so a container is ready when it runs. Kubernetes' own fake calls it ready even before.
type noProbes struct{ prober.Manager }

func (noProbes) AddPod(*corev1.Pod) {}

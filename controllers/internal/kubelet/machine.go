package kubelet

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/kubelet/volumemanager/reconciler/reconstruct.go: reconstructVolumes, updateStates
//   - pkg/kubelet/volumemanager/reconciler/reconstruct_common.go: getVolumesFromPodDir, reconstructVolume
//   - pkg/volume/csi/csi_util.go: saveVolumeData, loadVolumeData
//
// Differs on purpose: there is no file system, so maps stand for the kubelet's directories and files.
//
// Unintended difference: reconstruction also finds a staged volume that no pod has a directory for, and unstages it.
// Upstream reads only pod directories, so a restart between unpublish and unstage, or during a first stage, leaks the
// staging mount. Upstream also finds a block volume only if its publish succeeded.

// Machine is a node's disk and containers, which outlive its kubelet.
type Machine struct {
	name    string
	plugins func() []string
	paths   paths

	containers map[types.UID]*containers
	// registrars is keyed by the name of the plugin's process.
	registrars map[string]*registrar
	// staged and published stand for the vol_data.json files. Such a file is written before the call that mounts and
	// removed after the call that unmounts, so it only says that the volume may be mounted.
	staged    map[v1.UniqueVolumeName]volumeData
	published map[podVolume]volumeData
}

// containers are those of one pod. They start together and stop together.
type containers struct {
	started, finished time.Time
	restarts          int32
}

func (c *containers) running() bool { return c != nil && c.finished.IsZero() }

type podVolume struct {
	pod    types.UID
	volume v1.UniqueVolumeName
}

// volumeData is all that is needed to unmount a volume, even when the pod and the PV are gone.
type volumeData struct {
	volumeID
	path string
}

// NewMachine returns a machine with an empty disk, for the Node of that name.
//
// Plugins lists the process names of the CSI node plugins that are installed on it. The list
// may grow, but must name a process before that process starts.
func NewMachine(name string, plugins func() []string) *Machine {
	return &Machine{
		name: name, plugins: plugins, paths: paths{root: "/var/lib/kubelet"},
		containers: map[types.UID]*containers{},
		registrars: map[string]*registrar{},
		staged:     map[v1.UniqueVolumeName]volumeData{},
		published:  map[podVolume]volumeData{},
	}
}

// PowerOff ends the machine's containers, and leaves its files. Crash the kubelet first.
// Mounts are the drivers' state, so the caller tells their backends that these are gone.
func (m *Machine) PowerOff() {
	clear(m.containers)
	clear(m.registrars)
}

// StopRegistrar removes a node plugin's registration socket, as the end of its pod does. Crash the plugin next. Its
// next start brings a new socket.
func (m *Machine) StopRegistrar(process string) { delete(m.registrars, process) }

// reconstruct takes over what an earlier kubelet left on the machine. The files do not say whether a call finished or
// whether the machine has rebooted, so every mount is uncertain: it is mounted again if its pod still runs, and
// unmounted if not.
func (k *kubelet) reconstruct() {
	for uid := range k.machine.containers {
		if k.pods[uid] == nil {
			delete(k.machine.containers, uid)
		}
	}
	for _, name := range sortedKeys(k.machine.staged) {
		k.volumeFor(k.machine.staged[name].volumeID).device = reconstructed
	}
	for key, data := range k.machine.published {
		k.volumeFor(data.volumeID).mountFor(key.pod).state = reconstructed
	}
	for name := range k.volumes {
		k.volumeWorkers.add(string(name))
	}
}

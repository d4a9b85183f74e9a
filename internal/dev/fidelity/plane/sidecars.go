package plane

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/csisim/csisim/driver"
)

// SnapshotController is the one of upstream's commands that belongs to no driver.
const SnapshotController = "snapshot-controller"

// command is one of upstream's programs. It logs working once it is at work.
type command struct{ source, working string }

var commands = map[string]command{
	"provisioner":      {"github.com/kubernetes-csi/external-provisioner/v6/cmd/csi-provisioner", "Started provisioner controller"},
	"attacher":         {"github.com/kubernetes-csi/external-attacher/v4/cmd/csi-attacher", "Starting CSI attacher"},
	"resizer":          {"github.com/kubernetes-csi/external-resizer/v2/cmd/csi-resizer", "Starting external resizer"},
	"snapshotter":      {"github.com/kubernetes-csi/external-snapshotter/v8/cmd/csi-snapshotter", "Starting CSI snapshotter"},
	SnapshotController: {"github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller", "Starting snapshot controller"},
}

// IsSidecar reports whether Deploy knows a name.
func IsSidecar(name string) bool { return commands[name] != command{} }

// Deployment is a sidecar, or the snapshot controller.
type Deployment struct {
	// Name is the simulator's, such as "attacher".
	Name string
	// Socket is the driver's.
	Socket string
	// Logs is a folder inside the plane's, for each replica's log at -v=5.
	Logs  string
	Flags []string
	// Replicas elect a leader if there are several, and the first is the first to lead.
	Replicas int
	// Link, unless nil, carries the replicas' requests to the API server.
	Link *Link
}

// Serve serves a driver until the group stops, and returns its unix socket.
func (g *Group) Serve(d driver.Driver) (string, error) {
	folder, err := os.MkdirTemp(g.plane.state, "")
	if err != nil {
		return "", err
	}
	socket := filepath.Join(folder, "csi.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return "", err
	}
	g.running.Go(func() { g.fail(driver.Serve(g.life, d, "", listener)) })
	return socket, nil
}

// Deploy runs a deployment's replicas until the group stops.
func (g *Group) Deploy(sidecars Sidecars, d Deployment) (replicas []*Replica, err error) {
	command := commands[d.Name]
	for index := range max(d.Replicas, 1) {
		r := &Replica{Name: d.Name, group: g, logs: d.Logs, ready: command.working, program: filepath.Join(string(sidecars), filepath.Base(command.source))}
		if index > 0 {
			r.Name = fmt.Sprintf("%s-%d", d.Name, index+1)
		}
		kubeconfig := g.plane.file("kubeconfig")
		if d.Replicas > 1 || d.Link != nil {
			if r.door, err = g.openDoor(r.Name, d.Link); err != nil {
				return nil, err
			}
			kubeconfig = r.door.kubeconfig
		}
		if d.Replicas > 1 {
			r.ready, r.arguments = "to acquire leader lease", []string{"--leader-election"}
		}
		if d.Name == SnapshotController {
			// It would turn group snapshots off by itself, but only after waiting 30 s for their kinds.
			r.arguments = append(r.arguments, "--feature-gates=CSIVolumeGroupSnapshot=false")
		} else {
			r.arguments = append(r.arguments, "--csi-address="+d.Socket)
		}
		r.arguments = append(append(r.arguments, "--kubeconfig="+kubeconfig, "-v=5"), d.Flags...)
		if d.Name == "provisioner" {
			r.arguments = append(r.arguments, "--capacity-ownerref-level=-1") // There is no pod to be the owner.
		}
		if err := r.launch(); err != nil {
			return nil, err
		}
		if index == 0 && d.Replicas > 1 {
			if err := g.plane.await(r.Name+" to lead", g.logged(r.log, command.working)); err != nil {
				return nil, err
			}
		}
		g.expectLog(r.log, r.ready)
		replicas = append(replicas, r)
	}
	return replicas, nil
}

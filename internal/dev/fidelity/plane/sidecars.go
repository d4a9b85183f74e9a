package plane

import (
	"net"
	"os"
	"path/filepath"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
)

// command is one of upstream's programs: its Go package, and the line that it logs when it starts its work.
type command struct{ source, readyLine string }

var commands = map[names.Role]command{
	names.Provisioner: {"github.com/kubernetes-csi/external-provisioner/v6/cmd/csi-provisioner",
		"Started provisioner controller"},
	names.Attacher:    {"github.com/kubernetes-csi/external-attacher/v4/cmd/csi-attacher", "Starting CSI attacher"},
	names.Resizer:     {"github.com/kubernetes-csi/external-resizer/v2/cmd/csi-resizer", "Starting external resizer"},
	names.Snapshotter: {"github.com/kubernetes-csi/external-snapshotter/v8/cmd/csi-snapshotter", "Starting CSI snapshotter"},
	names.SnapshotController: {"github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller",
		"Starting snapshot controller"},
}

// Deployment is a sidecar, or the snapshot controller.
type Deployment struct {
	Role names.Role
	// Socket is the path of the driver's socket.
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
	g.running.Go(func() { g.fail(driver.Serve(g.ctx, d, "", listener)) })
	return socket, nil
}

// Deploy runs a deployment's replicas until the group stops.
func (g *Group) Deploy(sidecars Sidecars, d Deployment) (replicas []*Replica, err error) {
	command := commands[d.Role]
	for index := range max(d.Replicas, 1) {
		r := &Replica{Name: names.Process{Role: d.Role, Replica: index}.String(), group: g, logs: d.Logs,
			ready: command.readyLine, program: filepath.Join(string(sidecars), filepath.Base(command.source))}
		kubeconfig := g.plane.file("kubeconfig")
		if d.Replicas > 1 || d.Link != nil {
			if r.proxy, err = g.startProxy(r.Name, d.Link); err != nil {
				return nil, err
			}
			kubeconfig = r.proxy.kubeconfig
		}
		if d.Replicas > 1 {
			r.ready, r.arguments = "to acquire leader lease", []string{"--leader-election"}
		}
		if d.Role == names.SnapshotController {
			// It would turn group snapshots off by itself, but only after waiting 30 s for their kinds.
			r.arguments = append(r.arguments, "--feature-gates=CSIVolumeGroupSnapshot=false")
		} else {
			r.arguments = append(r.arguments, "--csi-address="+d.Socket)
		}
		r.arguments = append(append(r.arguments, "--kubeconfig="+kubeconfig, "-v=5"), d.Flags...)
		if d.Role == names.Provisioner {
			r.arguments = append(r.arguments, "--capacity-ownerref-level=-1") // There is no pod to be the owner.
		}
		if err := r.launch(); err != nil {
			return nil, err
		}
		if index == 0 && d.Replicas > 1 {
			if err := g.plane.await(r.Name+" to lead", g.logged(r.log, command.readyLine)); err != nil {
				return nil, err
			}
		}
		g.expectLog(r.log, r.ready)
		replicas = append(replicas, r)
	}
	return replicas, nil
}

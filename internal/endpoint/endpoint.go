// Package endpoint puts a CSI driver that runs in another process into simulated clusters.
//
// Such a driver makes real volumes and takes real time. This package fits scenarios to it, refuses what could do harm,
// and keeps trouble with the connection from becoming a finding. Package remote makes the calls.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/endpoint/remote"
	"github.com/csisim/csisim/internal/manifest"
)

// Config describes a CSI driver on a socket. scenarios.EndpointConfig has the same fields, and documents them.
type Config struct {
	Address        string
	Manifests      []string
	ControllerOnly bool
	NodeIDs        []string
	Topology       []map[string]string
	AllowVolumes   []string
	CallTimeout    time.Duration
	Log            io.Writer
	LogVolumes     bool
}

// Endpoint is a driver in another process. Runs make real volumes with it, and delete them as they end.
type Endpoint struct {
	conn           *remote.Connection
	controllerOnly bool
	// nodes has an answer to NodeGetInfo for each node that there can be. It is nil if there can be any.
	nodes    []*csi.NodeGetInfoResponse
	topology *csi.Topology
	objects  []manifest.Object
	model    *storagev1.StorageClass
}

// Connect reaches a driver, and asks who it is. When ctx ends, the run under way stops and cleans up.
// If the driver does not get ready within CallTimeout, the error wraps context.DeadlineExceeded.
func Connect(ctx context.Context, config Config) (*Endpoint, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	e := &Endpoint{controllerOnly: config.ControllerOnly}
	err := e.load(config.Manifests)
	if err == nil {
		e.conn, err = remote.Connect(ctx, config.Address, cmp.Or(config.CallTimeout, 2*time.Minute), config.Log)
	}
	if err != nil {
		return nil, err
	}
	e.conn.Allowed = slices.Clone(config.AllowVolumes)
	if config.Log != nil {
		e.conn.Late = func(method string) {
			_, _ = fmt.Fprintf(config.Log, "csisim: %s has not been answered in time. The run is over, and cleaning up waits for the driver.\n", method)
		}
	}
	if config.Log != nil && config.LogVolumes {
		e.conn.Made = func(noun, alias, id, name string) {
			_, _ = fmt.Fprintf(config.Log, "csisim: %s is the driver's %s %q, named %s\n", alias, noun, id, name)
		}
	}
	if err = e.findNodes(config); err == nil {
		// An empty run makes no volume, and shows what would be wrong with every other.
		result := cluster.Perform(cluster.Config{Endpoint: e, Quiet: true}, func(c *cluster.Cluster) { c.Up() }).Result
		err = cmp.Or(result.BadInput, result.Undecided)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (config Config) check() error {
	switch ids := slices.Sorted(slices.Values(config.NodeIDs)); {
	case config.CallTimeout < 0:
		return fmt.Errorf("the call timeout cannot be %v", config.CallTimeout)
	case slices.Contains(config.AllowVolumes, ""):
		return errors.New("--allow-volume needs the id of a volume or snapshot")
	case !config.ControllerOnly && len(ids)+len(config.Topology) > 0:
		return errors.New("--node-id and --topology need --controller-only: otherwise the driver's NodeGetInfo gives them")
	case slices.Contains(ids, "") || len(slices.Compact(ids)) < len(ids):
		return errors.New("--node-id: each node needs an id of its own")
	case len(config.Topology) > 1 && len(config.Topology) != len(ids):
		return fmt.Errorf("--topology is given %d times and --node-id %d: give it once, or once for each node", len(config.Topology), len(ids))
	}
	for _, segments := range config.Topology {
		for _, key := range slices.Sorted(maps.Keys(segments)) {
			if problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(segments[key])); len(problems) > 0 {
				return fmt.Errorf("--topology %q is no label: %s", key+"="+segments[key], problems[0])
			}
		}
	}
	return nil
}

func (e *Endpoint) load(paths []string) error {
	for _, path := range paths {
		objects, err := manifest.Load(path)
		if err != nil {
			return err
		}
		for _, object := range objects {
			switch typed := object.Object.(type) {
			case *storagev1.StorageClass:
				e.model = cmp.Or(e.model, typed)
			case *corev1.Secret, *corev1.Namespace, *storagev1.CSIDriver, *storagev1.VolumeAttributesClass, *snapshotv1.VolumeSnapshotClass:
			default:
				return fmt.Errorf("%s:%d: a %s belongs in the scenario; --class takes StorageClasses, Secrets, Namespaces and CSIDrivers, and classes of snapshots and attributes",
					object.File, object.Line, object.GetObjectKind().GroupVersionKind().Kind)
			}
		}
		e.objects = append(e.objects, objects...)
	}
	return nil
}

func (e *Endpoint) findNodes(config Config) error {
	own := e.conn.Node
	switch {
	case own == nil && !e.controllerOnly:
		return fmt.Errorf("%s: %w; --controller-only does without a Node service", config.Address, e.conn.NoNode)
	case !e.conn.HasController && e.controllerOnly:
		return fmt.Errorf("%s: --controller-only leaves nothing to test, since GetPluginCapabilities lacks CONTROLLER_SERVICE", config.Address)
	case e.conn.Topology && own == nil && len(config.Topology) == 0:
		return fmt.Errorf("%s: %s has topology, so its nodes need --topology KEY=VALUE", config.Address, e.Name())
	}
	e.topology = own.GetAccessibleTopology()
	if len(config.Topology) > 0 {
		e.topology = &csi.Topology{Segments: config.Topology[0]}
	}
	ids := config.NodeIDs
	if len(ids) == 0 && own != nil {
		ids = []string{own.GetNodeId()}
	}
	for i, id := range ids {
		node := &csi.NodeGetInfoResponse{NodeId: id, AccessibleTopology: e.topology, MaxVolumesPerNode: own.GetMaxVolumesPerNode()}
		if len(config.Topology) > 1 {
			node.AccessibleTopology = &csi.Topology{Segments: config.Topology[i]}
		}
		e.nodes = append(e.nodes, node)
	}
	return nil
}

// Name is the driver's.
func (e *Endpoint) Name() string { return e.conn.Name }

// Prefix starts the name of every volume and snapshot that is made. No other Endpoint has it.
func (e *Endpoint) Prefix() string { return e.conn.Prefix }

func (e *Endpoint) Trouble() error       { return e.conn.Trouble() }
func (e *Endpoint) Nodes() int           { return len(e.nodes) }
func (e *Endpoint) ControllerOnly() bool { return e.controllerOnly }

// Left lists what runs have made in the driver and not removed, and is nil if there is nothing.
func (e *Endpoint) Left() error {
	if lines := e.conn.Left(); len(lines) > 0 {
		return fmt.Errorf("left in the driver at %s, to be removed by hand in this order:\n  %s", e.conn.Address, strings.Join(lines, "\n  "))
	}
	return nil
}

// Close hangs up, after the last run.
func (e *Endpoint) Close() error { return e.conn.Close() }

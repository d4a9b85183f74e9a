package scenarios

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
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/internal/endpoint/remote"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/sim"
)

// EndpointConfig describes a CSI driver on a socket.
type EndpointConfig struct {
	// Address is unix:///path.
	Address string
	// Manifests names files or folders with classes, Secrets and a CSIDriver, which every run starts
	// with. A scenario's classes for mock.csi.io get the first class's parameters, mount options and topologies.
	Manifests []string
	// ControllerOnly puts a Node service that mounts nothing in the place of the driver's.
	ControllerOnly bool
	// NodeIDs gives the cluster a node for each id, with ControllerOnly. By default there is one node
	// if the driver answers NodeGetInfo, and otherwise a node's id is its name.
	NodeIDs []string
	// Topology has the segments of every node, or of each of NodeIDs.
	Topology []map[string]string
	// AllowVolumes has the ids of volumes and snapshots that runs may use although they did not make them: attach, detach,
	// mount, expand, modify, snapshot or copy, but never delete. A scenario that uses any other is bad input.
	AllowVolumes []string
	// CallTimeout is the real time after which a call is given up, and the run with it. It is also how long an operation
	// is waited for while the driver says that it is in progress. Zero means two minutes.
	CallTimeout time.Duration
	// Log, if set, is told when a call is given up or long waited for, and with LogVolumes the driver's own name and id for each volume and snapshot.
	Log        io.Writer
	LogVolumes bool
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
func Connect(ctx context.Context, config EndpointConfig) (*Endpoint, error) {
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
		result := settingsOf([]Option{e.Option()}).perform(sim.Config{Quiet: true}, func(c *Cluster) { c.up() }).result
		err = cmp.Or(result.BadInput, result.Undecided)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (config EndpointConfig) check() error {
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

func (e *Endpoint) findNodes(config EndpointConfig) error {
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

// Option makes the driver the cluster's only one.
func (e *Endpoint) Option() Option { return func(s *settings) { s.endpoint = e } }

// Left lists what runs have made in the driver and not removed, and is nil if there is nothing.
func (e *Endpoint) Left() error {
	if lines := e.conn.Left(); len(lines) > 0 {
		return fmt.Errorf("left in the driver at %s, to be removed by hand in this order:\n  %s", e.conn.Address, strings.Join(lines, "\n  "))
	}
	return nil
}

// Close hangs up, after the last run.
func (e *Endpoint) Close() error { return e.conn.Close() }

// endpointRun is an Endpoint in one cluster.
type endpointRun struct {
	*Endpoint
	run *remote.Run
	// seats has the name of the node that is, or last was, each of the Endpoint's nodes.
	seats []string
	// stock names the classes of the Endpoint that no manifest has replaced.
	stock []string
	// served means that the cluster follows the wall clock for clients outside, and will get no verdict.
	served bool
}

func (e *Endpoint) install(c *Cluster) {
	r := &endpointRun{Endpoint: e, run: e.conn.Begin(c.world.RunOutsideBubble), seats: make([]string, len(e.nodes))}
	d := r.run.Driver(e.controllerOnly)
	if e.controllerOnly {
		d.NodeInfo = r.nodeInfo
	}
	c.endpoint = r
	if e.nodes != nil {
		c.nodes = nil
		for i := range e.nodes {
			c.nameNode(fmt.Sprintf("node-%d", i+1))
		}
	}
	hosted, err := hosting.New(c.world, d)
	if err != nil {
		c.closers = append(c.closers, d.Close)
		c.rejectAt(e.conn.Address, "%w", err)
	}
	c.closers = append(c.closers, func() error { return r.judgeCleanUp(c, hosted.Close()) })
	if e.controllerOnly {
		c.notSimulated("the Node service of " + e.Name() + " (--controller-only)")
	}
	c.install(&installedDriver{Driver: hosted})
}

func (r *endpointRun) nodeInfo(node string) *csi.NodeGetInfoResponse {
	if at := slices.Index(r.seats, node); at >= 0 {
		return proto.CloneOf(r.nodes[at])
	}
	return proto.CloneOf(&csi.NodeGetInfoResponse{NodeId: node, AccessibleTopology: r.topology})
}

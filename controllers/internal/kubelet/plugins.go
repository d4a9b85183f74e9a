package kubelet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/volume/csi/csi_plugin.go: RegisterPlugin, DeRegisterPlugin, updateCSIDriver
//   - pkg/volume/csi/csi_node_updater.go: syncDriverUpdater, runPeriodicUpdate
//   - pkg/kubelet/pluginmanager/reconciler/reconciler.go: reconcile
//
// Differs on purpose: node-driver-registrar is no process. The kubelet asks the plugin for its name itself.
//
// Unintended difference: upstream can mount with a driver whose first NodeGetInfo is still under way. The model waits for
// the answer.

// registrar stands for the node-driver-registrar container in a plugin's pod. It owns the registration socket and does
// not watch the plugin, so the driver stays registered when only the plugin's container crashes.
type registrar struct {
	// driver is empty until the plugin has registered once.
	driver string
}

// plugin is the connection to a node plugin's process. A new registrar replaces it.
type plugin struct {
	registrar  *registrar
	connection grpc.ClientConnInterface
	// registered is nil until the plugin has answered GetPluginInfo and NodeGetInfo.
	registered *registration
}

// registration is what a driver has told the kubelet about this node.
type registration struct {
	name, process string
	client        csi.NodeClient
	nodeID        string
	topology      map[string]string
	limit         int64
	// labelled is set once the Node has the driver's labels and id.
	labelled bool

	period time.Duration
	// stopRefresh ends the ticker that asks for the limit every period.
	stopRefresh context.CancelFunc
	refreshDue  chan struct{}
}

func (r *registration) entry() storagev1.CSINodeDriver {
	entry := storagev1.CSINodeDriver{Name: r.name, NodeID: r.nodeID, TopologyKeys: sortedKeys(r.topology)}
	if r.limit > 0 {
		entry.Allocatable = &storagev1.VolumeNodeResources{Count: ptr.To(int32(min(r.limit, math.MaxInt32)))}
	}
	return entry
}

// observePlugin stands for the watch on the directory of registration sockets.
func (k *kubelet) observePlugin(process string) {
	k.restartAllRounds(process)
	socket := k.machine.registrars[process]
	if old := k.plugins[process]; old != nil && old.registered != nil {
		if old.registrar == socket {
			return
		}
		old.registered.stopRefresh()
		k.deregister(old.registered.name)
	}
	delete(k.plugins, process)
	switch {
	case k.process.Listening(process):
		if socket == nil {
			socket = &registrar{}
			k.machine.registrars[process] = socket
		}
		k.plugins[process] = &plugin{registrar: socket, connection: k.process.Connect(process)}
	case socket != nil && socket.driver != "":
		// A kubelet that starts while the plugin is down finds the socket, and its NodeGetInfo fails.
		k.deregister(socket.driver)
	}
	k.pluginWorkers.add(process)
}

func (k *kubelet) deregister(driver string) {
	k.drivers[driver] = nil
	k.nodeWorker.add(k.machine.name)
	k.csiNodeWorker.add(k.machine.name)
}

func (k *kubelet) syncPlugin(ctx context.Context, process string) (time.Duration, error) {
	current := k.plugins[process]
	if current == nil {
		return 0, nil
	}
	if current.registered != nil {
		select {
		case <-current.registered.refreshDue:
			k.refreshLimit(ctx, current.registered)
		default:
		}
		return 0, nil
	}

	driver, err := getRegistration(ctx, current.connection)
	if ctx.Err() != nil || k.plugins[process] != current {
		return 0, ctx.Err()
	}
	if err != nil {
		return 0, err
	}
	for _, key := range sortedKeys(driver.topology) {
		// The API would refuse such a label, and with it every later write of the Node.
		problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(driver.topology[key])...)
		if len(problems) > 0 {
			return 0, fmt.Errorf("topology %q:%q of driver %s is not a valid label: %s", key, driver.topology[key],
				driver.name, problems[0])
		}
		if label, ok := k.node.object.Labels[key]; ok && label != driver.topology[key] {
			return 0, fmt.Errorf("detected topology value collision: driver reported %q:%q but existing label is %q:%q",
				key, driver.topology[key], key, label)
		}
	}
	driver.process, current.registered, k.drivers[driver.name] = process, driver, driver
	current.registrar.driver = driver.name
	k.scheduleRefresh(driver)
	k.nodeWorker.add(k.machine.name)
	return 0, nil
}

// getRegistration asks for the driver's name, as node-driver-registrar does, and then calls NodeGetInfo.
func getRegistration(ctx context.Context, connection grpc.ClientConnInterface) (*registration, error) {
	ctx, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	identity, err := csi.NewIdentityClient(connection).GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	if err != nil {
		return nil, err
	}
	client := csi.NewNodeClient(connection)
	info, err := client.NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
	switch {
	case err != nil:
		return nil, err
	case identity.GetName() == "":
		return nil, errors.New("driver name is empty")
	case info.GetNodeId() == "":
		return nil, errors.New("error adding CSI driver node info: driverNodeID must not be empty")
	}
	return &registration{
		name: identity.GetName(), client: client,
		nodeID: info.GetNodeId(), topology: info.GetAccessibleTopology().GetSegments(), limit: info.GetMaxVolumesPerNode(),
		stopRefresh: func() {}, refreshDue: make(chan struct{}, 1),
	}, nil
}

// refreshPeriod is zero for a driver whose attach limit never changes.
func (k *kubelet) refreshPeriod(driver string) time.Duration {
	if object := k.csiDriver(driver); object != nil {
		return time.Duration(ptr.Deref(object.Spec.NodeAllocatableUpdatePeriodSeconds, 0)) * time.Second
	}
	return 0
}

// scheduleRefresh uses a plain ticker, which the simulator does not know of, so that Settle does not wait for a
// refresh that repeats for ever.
func (k *kubelet) scheduleRefresh(driver *registration) {
	period := k.refreshPeriod(driver.name)
	if period == driver.period {
		return
	}
	driver.stopRefresh()
	driver.period = period
	if period == 0 {
		return
	}
	ctx, stop := context.WithCancel(k.process.Context())
	driver.stopRefresh = stop
	k.process.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			select {
			case driver.refreshDue <- struct{}{}:
				k.pluginWorkers.add(driver.process)
			default:
			}
		}
	})
}

// refreshLimit reads the attach limit again. A failure waits for the next period.
func (k *kubelet) refreshLimit(ctx context.Context, driver *registration) {
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	info, err := driver.client.NodeGetInfo(call, &csi.NodeGetInfoRequest{})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		klog.FromContext(ctx).Error(err, "Failed to update CSIDriver", "driver", driver.name)
	default:
		driver.limit = info.GetMaxVolumesPerNode()
		k.csiNodeWorker.add(k.machine.name)
	}
}

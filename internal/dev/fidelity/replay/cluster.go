package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// realCluster is the real side of a comparison.
type realCluster struct {
	*plane.Plane
	group   *plane.Group
	kubelet plane.Kubelet
	// logs is a folder inside the plane's.
	logs  string
	seen  *view
	mocks []*driver.Mock
	// replicas holds the sidecars' processes, by the simulator's names.
	replicas map[string]*plane.Replica
	// placed holds the nodes that the simulator chose. The view's lock guards it.
	placed map[string]string
}

// withCluster sets up a real cluster as the plan's was set up, and calls use. The logs go to a folder of the given
// name.
func withCluster(config Config, name string, first *plan, settings []driverSetup, use func(*realCluster) error) error {
	if err := config.Plane.Wipe(); err != nil {
		return err
	}
	group := config.Plane.Group()
	defer group.Stop()
	c := &realCluster{Plane: config.Plane, group: group, kubelet: config.Kubelet, logs: name, seen: newView(),
		placed: map[string]string{}, replicas: map[string]*plane.Replica{}}
	for _, w := range first.setup {
		if err := c.send(w); err != nil {
			return fmt.Errorf("%s: %w", w.summary, err)
		}
	}
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()

	var drivers []driver.Driver
	for _, s := range settings {
		mock := driver.NewMock(s.MockConfig)
		c.mocks, drivers = append(c.mocks, mock), append(drivers, c.seen.recorded(mock.Driver(), ""))
	}
	if err := errors.Join(c.watch(ctx), c.addNodes(first.nodes...),
		group.StartControllers(plane.Controllers{Logs: name, Resync: resync, Prefer: c.prefer})); err != nil {
		return err
	}
	// Retries must come within the quiet period, and sequences that run side by side must not wait for a rate limit.
	commonFlags := []string{fmt.Sprint("--retry-interval-max=", resync), "--kube-api-qps=500", "--kube-api-burst=500"}
	for i, s := range settings {
		socket, err := group.Serve(drivers[i])
		if err != nil {
			return err
		}
		owner := "" // The first driver's processes have no driver in their names.
		if i > 0 {
			owner = s.Name
		}
		for _, process := range first.sidecars {
			sidecar := names.ParseProcess(process)
			if sidecar.Driver != owner {
				continue
			}
			replicas, err := group.Deploy(config.Sidecars, plane.Deployment{
				Role: sidecar.Role, Socket: socket, Logs: filepath.Join(name, c.mocks[i].Name()),
				Flags: slices.Concat(commonFlags, s.flags[sidecar.Role]), Replicas: s.replicas[sidecar.Role],
			})
			if err != nil {
				return err
			}
			for index, replica := range replicas {
				c.replicas[sidecar.WithReplica(index).String()] = replica
			}
		}
	}
	if err := group.Ready(); err != nil {
		return err
	}
	return use(c)
}

// addNodes waits for the kubelets. A node controller that has seen a node before it was ready may taint it seconds
// later, when it already has pods.
func (c *realCluster) addNodes(nodes ...string) error {
	var added []*plane.Node
	for _, name := range nodes {
		config := plane.NodeConfig{Name: name, Logs: c.logs, Flags: plane.ShortPeriods()}
		for _, mock := range c.mocks {
			config.Drivers = append(config.Drivers, c.seen.recorded(mock.Driver(), name))
		}
		node, err := c.group.AddNode(c.kubelet, config)
		if err != nil {
			return err
		}
		c.seen.Lock()
		c.seen.roots = append(c.seen.roots, node.Root())
		c.seen.Unlock()
		added = append(added, node)
	}
	for _, node := range added {
		if err := node.AwaitKubelet(); err != nil {
			return err
		}
	}
	return nil
}

func (c *realCluster) prefer(pod *corev1.Pod) string {
	c.seen.Lock()
	defer c.seen.Unlock()
	c.seen.learn(pod)
	return c.placed[c.seen.shared(trace.Ref{Kind: names.Pod, Namespace: pod.Namespace, Name: pod.Name}.String())]
}

func (c *realCluster) provide(added []trace.Effect) error {
	for _, effect := range added {
		for _, mock := range c.mocks {
			if mock.Name() != effect.Driver {
				continue
			}
			var err error
			if effect.Op == trace.Created {
				err = mock.AddVolume(driver.Volume{ID: effect.Volume, Bytes: effect.Bytes, Content: effect.Content})
			} else {
				err = mock.AddSnapshot(driver.Snapshot{ID: effect.Snapshot, Volume: effect.Volume, Bytes: effect.Bytes,
					Content: effect.Content})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *realCluster) facts(marker string) compare.Facts {
	stored := backend{}
	for _, mock := range c.mocks {
		stored.read(mock)
	}
	return c.seen.facts(marker, stored)
}

// watch keeps the view up to date.
func (c *realCluster) watch(ctx context.Context) error {
	snapshotClient, err := snapshotclient.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	factory, snapshots := informers.NewSharedInformerFactory(c.Client,
		0), snapshotinformers.NewSharedInformerFactory(snapshotClient, 0)
	for _, kind := range append(slices.Collect(maps.Keys(compared)), names.Event) {
		resource, ok := catalog.Lookup(kind)
		if !ok {
			return fmt.Errorf("the simulator does not serve the kind %s", kind)
		}
		var informer informers.GenericInformer
		if informer, err = factory.ForResource(resource.GroupVersionResource); err != nil {
			if informer, err = snapshots.ForResource(resource.GroupVersionResource); err != nil {
				return err
			}
		}
		changed := func(object any) {
			if event, ok := object.(*corev1.Event); ok {
				about := event.InvolvedObject
				if resource, ok := catalog.Lookup(strings.ToLower(about.Kind)); ok {
					c.seen.event(trace.Ref{Kind: resource.Short, Namespace: about.Namespace, Name: about.Name},
						event.Type, event.Reason)
				}
				return
			}
			meta := object.(metav1.Object)
			c.seen.object(trace.Ref{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}, object.(runtime.Object))
		}
		if _, err := informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, object any) { changed(object) },
			DeleteFunc: func(object any) {
				name, _ := cache.DeletionHandlingObjectToName(object) // Everything watched has a name.
				c.seen.object(trace.Ref{Kind: kind, Namespace: name.Namespace, Name: name.Name}, nil)
			},
		}); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	snapshots.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	snapshots.WaitForCacheSync(ctx.Done())
	return nil
}

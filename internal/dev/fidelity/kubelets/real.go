package kubelets

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

const (
	// A real kubelet has settled when nothing has changed for quietTicks ticks. A tick is a pause and a request, so it
	// gets longer on a busy machine, as the kubelet's own reactions do.
	tick       = 250 * time.Millisecond
	quietTicks = 9
	// patience multiplies that time when the kubelet disagrees with the model, because it may only be slow.
	patience  = 3
	waitLimit = 3 * time.Minute

	bySequence = "sequence"
)

// realCluster is a control plane with no controllers, on which each sequence gets a new node.
type realCluster struct {
	*plane.Plane
	kubelet                               plane.Kubelet
	nodes, csiNodes, pods, claims, events cache.SharedIndexInformer
	nodeCount                             atomic.Int64
}

func newRealCluster(p *plane.Plane, kubelet plane.Kubelet) (*realCluster, error) {
	factory := informers.NewSharedInformerFactory(p.Client, 0)
	core := factory.Core().V1()
	c := &realCluster{
		Plane: p, kubelet: kubelet, nodes: core.Nodes().Informer(), csiNodes: factory.Storage().V1().CSINodes().Informer(),
		pods: core.Pods().Informer(), claims: core.PersistentVolumeClaims().Informer(), events: core.Events().Informer(),
	}
	for _, informer := range []cache.SharedIndexInformer{c.nodes, c.csiNodes, c.pods, c.claims, c.events} {
		if err := informer.AddIndexers(cache.Indexers{bySequence: sequenceID}); err != nil {
			return nil, err
		}
	}
	factory.Start(p.Context().Done())
	factory.WaitForCacheSync(p.Context().Done())
	return c, nil
}

func sequenceID(object any) ([]string, error) {
	name := object.(metav1.Object).GetName()
	if event, ok := object.(*corev1.Event); ok {
		name = event.InvolvedObject.Name
	}
	id, _, _ := strings.Cut(name, "-")
	return []string{id}, nil
}

func cached[T any](informer cache.SharedIndexInformer, id string) (found []*T) {
	objects, _ := informer.GetIndexer().ByIndex(bySequence, id) // The index exists.
	for _, object := range objects {
		found = append(found, object.(*T))
	}
	return found
}

// realNode is a real kubelet and the plugin.
type realNode struct {
	*plane.Node
	cluster *realCluster
	player  *player
	// modelled is the same sequence as the model played it. It only ever makes a wait longer.
	modelled                  sequence
	slowness                  int
	kubeletDown, pluginIsGone bool
}

// record plays a sequence that the model has played. Slowness multiplies the time for which nothing must change.
func (c *realCluster) record(modelled sequence, slowness int) (played sequence, err error) {
	p := newPlayer(c.Context(), modelled, c.Client, fmt.Sprint("node", c.nodeCount.Add(1)))
	if err := p.createDriver(); err != nil {
		return played, err
	}
	group := c.Group()
	defer group.Stop()
	n := &realNode{cluster: c, player: p, modelled: modelled, slowness: slowness}
	n.Node, err = group.AddNode(c.kubelet, plane.NodeConfig{
		Name: p.id, Logs: modelled.name(), Drivers: []driver.Driver{p.plugin.driver()},
		// The kubelet mounts a volume only after it has reported it in use, which by default takes up to 10 s. A sequence is
		// over before the model's first periodic sync of a pod, and must be so here too, however slow the machine is.
		Flags: []string{"--node-status-update-frequency=400ms", "--sync-frequency=1h"},
	})
	if err != nil {
		return played, err
	}
	defer func() {
		p.release()
		// Every kubelet lists and watches the CSIDrivers. The other objects cost nothing.
		err = errors.Join(err, n.Remove(), c.Client.StorageV1().CSIDrivers().Delete(p.ctx, p.plugin.name, metav1.DeleteOptions{}))
	}()
	p.node = n
	p.plugin.alias(n.Root(), "<root>")
	if err := n.await("the node to be ready", n.ready); err != nil {
		return played, err
	}
	return p.play()
}

func (n *realNode) ready() bool {
	all, err := n.objects()
	if err != nil || len(all.csiNode.Spec.Drivers) == 0 {
		return false
	}
	for _, condition := range all.node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

func (n *realNode) await(what string, done func() bool) error {
	for start := time.Now(); !done(); time.Sleep(tick) {
		if err := context.Cause(n.player.ctx); err != nil {
			return err
		}
		if time.Since(start) > waitLimit {
			return fmt.Errorf("%s waited %v for %s", n.modelled.name(), waitLimit, what)
		}
	}
	return nil
}

func (n *realNode) KillKubelet() error {
	n.kubeletDown = true
	return n.Node.KillKubelet()
}

// StartKubelet returns when the kubelet is at work, since nothing changes while it starts.
func (n *realNode) StartKubelet() error {
	n.kubeletDown = false
	if !n.pluginIsGone {
		return n.register(n.Node.StartKubelet)
	}
	starts := func() (count int) {
		for _, event := range cached[corev1.Event](n.cluster.events, n.player.id) {
			if event.Reason == "Starting" {
				count++
			}
		}
		return count
	}
	before := starts()
	if err := n.Node.StartKubelet(); err != nil {
		return err
	}
	return n.await("the kubelet to start", func() bool { return starts() > before })
}

func (n *realNode) Reboot() error { return n.register(n.Node.Reboot) }

func (n *realNode) DeletePluginPod() error {
	n.pluginIsGone = true
	return n.Node.DeletePluginPod()
}

func (n *realNode) CreatePluginPod() error {
	n.pluginIsGone = false
	return n.register(n.Node.CreatePluginPod)
}

// register calls start, and waits for the kubelet to register the driver.
func (n *realNode) register(start func() error) error {
	registrations := func() (count int) {
		n.player.plugin.locked(func() { count = n.player.plugin.registrations })
		return count
	}
	before, began := registrations(), time.Now()
	if err := start(); err != nil {
		return err
	}
	err := n.await("the driver to be registered", func() bool { return registrations() > before })
	// Mounts have failed meanwhile, and are in back-off for about as long again.
	time.Sleep(min(time.Since(began), 2*time.Second))
	return err
}

func (n *realNode) settle(step int, atLeast time.Duration) error {
	var last observation
	var failure error
	start, still := time.Now(), 0
	err := n.await("the kubelet to settle", func() bool {
		var seen observation
		if seen, failure = n.player.observe(); failure != nil {
			return true
		}
		if failure = n.cluster.Client.Discovery().RESTClient().Get().AbsPath("/livez/ping").Do(n.player.ctx).Error(); failure != nil {
			return true
		}
		still++
		if !reflect.DeepEqual(seen, last) {
			last, still = seen, 0
		}
		needed := quietTicks * n.slowness
		if n.kubeletDown {
			needed = 2
		}
		if still >= needed && len(n.modelled.differences(seen, n.modelled.Steps[step].observation)) > 0 {
			needed = max(needed, quietTicks*patience)
		}
		return still >= needed && time.Since(start) > atLeast+2*tick
	})
	return errors.Join(err, failure)
}

func (n *realNode) objects() (objects, error) {
	c, id := n.cluster, n.player.id
	nodes, csiNodes := cached[corev1.Node](c.nodes, id), cached[storagev1.CSINode](c.csiNodes, id)
	if len(nodes) == 0 || len(csiNodes) == 0 {
		return objects{}, fmt.Errorf("%s has no Node or no CSINode", id)
	}
	return objects{
		nodes[0], csiNodes[0], cached[corev1.Pod](c.pods, id), cached[corev1.PersistentVolumeClaim](c.claims, id),
		cached[corev1.Event](c.events, id),
	}, nil
}

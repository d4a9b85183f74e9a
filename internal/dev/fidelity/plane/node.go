package plane

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/csisim/csisim/driver"
)

// NodeConfig describes a node.
type NodeConfig struct {
	Name string
	// Logs is a folder inside the plane's, for the kubelet's log at -v=4.
	Logs string
	// Drivers each get a node plugin, and need Identity and Node. An interceptor that blocks must return when its
	// context ends. What is mounted follows the answers of the Node service, and not those of its interceptors.
	Drivers []driver.Driver
	Labels  map[string]string
	// Flags go to the kubelet, which has --sync-frequency and --node-status-update-frequency.
	Flags []string
}

// ShortPeriods returns flags with which a kubelet notices a volume's growth and reports its volumes within seconds. They
// change when a cluster settles, but not in what state.
func ShortPeriods() []string {
	return []string{"--sync-frequency=2s", "--node-status-update-frequency=1s"}
}

// EmptyVolumes is a flag with which a kubelet mounts an empty directory for each hostPath, local or nfs volume. Without
// it, a pod with such a volume never starts.
const EmptyVolumes = "--empty-volumes"

// ExitAfter returns an environment variable that makes a container exit with 0. Any other runs until it is stopped.
func ExitAfter(lifetime time.Duration) corev1.EnvVar {
	return corev1.EnvVar{Name: "HOLLOW_EXIT_AFTER", Value: lifetime.String()}
}

// Node is a machine with a real kubelet and a node plugin for each driver. Only one goroutine may use it at a time.
// Starting what runs, or stopping what has stopped, does nothing.
type Node struct {
	group   *Group
	program Kubelet
	config  NodeConfig
	folder  string
	plugins []*plugin
	// bootID is empty while the machine is off.
	bootID string
	// kubelet is nil while none runs.
	kubelet *process
	starts  int
	removed atomic.Bool
}

// AddNode starts a node, which runs until it is removed or the group stops. The group's Ready waits for it. Several
// goroutines may add nodes at once.
func (g *Group) AddNode(kubelet Kubelet, config NodeConfig) (*Node, error) {
	folder, err := os.MkdirTemp(g.plane.state, "")
	if err != nil {
		return nil, err
	}
	n := &Node{group: g, program: kubelet, config: config, folder: folder}
	for index, d := range config.Drivers {
		p, err := newPlugin(n, index, d)
		if err != nil {
			return nil, fmt.Errorf("node %s: %w", config.Name, err)
		}
		n.plugins = append(n.plugins, p)
	}
	if err := n.PowerOn(); err != nil {
		return nil, fmt.Errorf("node %s: %w", config.Name, err)
	}
	g.expect(func() error {
		if n.removed.Load() {
			return nil
		}
		return n.checkReady()
	})
	return n, nil
}

// Root is the kubelet's root directory, which is /var/lib/kubelet on most real nodes.
func (n *Node) Root() string { return filepath.Join(n.folder, "kubelet") }

// Ready waits until pods can be scheduled to the node and its drivers are registered. The controllers must be running,
// because they remove a new node's taint.
func (n *Node) Ready() error { return n.group.plane.await("node "+n.config.Name, n.checkReady) }

// AwaitKubelet waits until the kubelet reports that its node is ready. It needs no controllers.
func (n *Node) AwaitKubelet() error {
	return n.group.plane.await("the kubelet of "+n.config.Name, func() error {
		_, err := n.readyObject()
		return err
	})
}

// readyObject returns the Node, or an error unless its condition Ready is true.
func (n *Node) readyObject() (*corev1.Node, error) {
	node, err := n.group.plane.Client.CoreV1().Nodes().Get(n.group.ctx, n.config.Name, metav1.GetOptions{})
	if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return nil, fmt.Errorf("node %s is not ready", n.config.Name)
	}
	return node, err
}

func (n *Node) checkReady() error {
	ctx, client, name := n.group.ctx, n.group.plane.Client, n.config.Name
	node, err := n.readyObject()
	if err != nil {
		return err
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
			return fmt.Errorf("node %s still has the taint %s", name, taint.Key)
		}
	}
	csiNode, err := client.StorageV1().CSINodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil && len(csiNode.Spec.Drivers) < len(n.plugins) {
		return fmt.Errorf("node %s has registered %d of %d drivers", name, len(csiNode.Spec.Drivers), len(n.plugins))
	}
	return err
}

// StartKubelet starts the kubelet's process, and does not wait for it.
func (n *Node) StartKubelet() (err error) {
	if n.kubelet != nil {
		return nil
	}
	if n.bootID == "" {
		return fmt.Errorf("cannot start the kubelet of %s, which is off", n.config.Name)
	}
	n.starts++
	log := filepath.Join(n.config.Logs, "kubelet-"+n.config.Name)
	if n.starts > 1 {
		log += fmt.Sprint(".start-", n.starts)
	}
	arguments := append([]string{"--name=" + n.config.Name, "--folder=" + n.folder, "--boot-id=" + n.bootID, "-v=4",
		"--kubeconfig=" + n.group.plane.file("kubeconfig"), "--node-labels=" + labels.Set(n.config.Labels).String()},
		n.config.Flags...)
	// With one thread, an idle kubelet does not spend time looking for work.
	n.kubelet, err = n.group.spawn(log, []string{"GOMAXPROCS=1"}, string(n.program), arguments...)
	return err
}

// KillKubelet sends SIGKILL. The containers, the mounts and the root directory stay.
func (n *Node) KillKubelet() error {
	if n.kubelet == nil {
		return nil
	}
	n.kubelet.mayExit.Store(true)
	if err := n.kubelet.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("killing the kubelet of %s: %w", n.config.Name, err)
	}
	<-n.kubelet.exited
	n.kubelet = nil
	return nil
}

// CrashPlugin stops the node's plugins. Their sockets refuse connections, and they stay registered.
func (n *Node) CrashPlugin() error { return n.eachPlugin((*plugin).crash) }

// StartPlugin starts the plugins after CrashPlugin.
func (n *Node) StartPlugin() error { return n.eachPlugin((*plugin).start) }

// DeletePluginPod stops the plugins and removes their registration sockets.
func (n *Node) DeletePluginPod() error { return n.eachPlugin((*plugin).deletePod) }

// CreatePluginPod starts the plugins and offers them to the kubelet.
func (n *Node) CreatePluginPod() error { return n.eachPlugin((*plugin).createPod) }

func (n *Node) eachPlugin(action func(*plugin) error) (err error) {
	for _, p := range n.plugins {
		err = errors.Join(err, action(p))
	}
	return err
}

// PowerOff ends the node's processes, containers and mounts. Its files stay.
func (n *Node) PowerOff() error {
	if n.bootID == "" {
		return nil
	}
	return errors.Join(n.halt(false), unmountAll(n.Root()))
}

// PowerOn starts the plugins and the kubelet after PowerOff.
func (n *Node) PowerOn() error {
	if n.bootID != "" {
		return nil
	}
	n.bootID = rand.Text()
	if err := n.CreatePluginPod(); err != nil {
		return err
	}
	return n.StartKubelet()
}

// Reboot is PowerOff and PowerOn.
func (n *Node) Reboot() error {
	if err := n.PowerOff(); err != nil {
		return err
	}
	return n.PowerOn()
}

// Remove destroys the machine with its processes and files. The Node object stays.
func (n *Node) Remove() error {
	n.removed.Store(true)
	return errors.Join(n.halt(true), os.RemoveAll(n.folder))
}

func (n *Node) halt(destroyed bool) error {
	n.bootID = ""
	err := errors.Join(n.KillKubelet(), n.DeletePluginPod())
	for _, d := range n.config.Drivers {
		if d.LoseNode != nil {
			d.LoseNode(n.config.Name, destroyed)
		}
	}
	return err
}

package scenarios

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/suggest"
)

var defaultNodes = []string{"node-1", "node-2"}

// machine is the computer behind a Node.
type machine struct {
	powerOff func()
	off      bool
}

func kubeletProcess(node string) string { return "kubelet@" + node }

// Nodes names the nodes that the cluster starts with.
func (c *Cluster) Nodes(names ...string) {
	c.actAs(append([]string{"nodes"}, names...), func() {
		if c.started {
			c.rejectf("the cluster has already started: name its nodes first, or add one")
		}
		c.nodes = nil
		for _, name := range names {
			c.nameNode(name)
		}
	})
}

func (c *Cluster) nameNode(name string) {
	// The name is also the value of the node's hostname label.
	if problems := slices.Concat(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)); len(problems) > 0 {
		c.rejectf("bad node name %q: %s", name, problems[0])
	}
	if len(c.nodes) == maxNodes {
		c.misspeltf("node %s is over the limit of %d nodes", name, maxNodes)
	}
	if slices.Contains(c.nodes, name) {
		c.rejectf("there is already a node %q", name)
	}
	c.endpoint.seat(c, name)
	c.nodes = append(c.nodes, name)
}

func (c *Cluster) pluginsOn(node string) (processes []string) {
	for _, d := range c.drivers {
		processes = append(processes, d.nodeProcess(node))
	}
	return processes
}

func (c *Cluster) launchKubelet(node string) {
	c.addKubelet(node)
	c.world.Start(kubeletProcess(node))
}

func (c *Cluster) addKubelet(node string) {
	kubelet, powerOff := controllers.Kubelet(node, func() []string { return c.pluginsOn(node) })
	c.machines[node] = &machine{powerOff: powerOff}
	c.world.Add(kubeletProcess(node), kubelet)
}

// silent reports whether a node's heartbeats have stopped. A Node that the scenario made as
// a bare object has no kubelet to lose.
func (c *Cluster) silent(node string) bool {
	return c.machines[node] != nil && !c.world.Running(kubeletProcess(node))
}

func (c *Cluster) machine(node string) *machine {
	c.up()
	if c.machines[node] == nil {
		c.addStoppedMachine(node)
	}
	if c.machines[node] == nil {
		c.rejectf("no node %q%s", node, suggest.DidYouMean(node, slices.Sorted(maps.Keys(c.machines))))
	}
	return c.machines[node]
}

// AddNode starts a new machine, whose kubelet registers it.
func (c *Cluster) AddNode(name string) { c.actOnNode("add", name, c.addNode) }

func (c *Cluster) actOnNode(verb, name string, do func(name string)) {
	c.up()
	c.actAs([]string{"node", verb, name}, func() { do(name) })
}

func (c *Cluster) addNode(name string) {
	c.nameNode(name)
	c.world.Note("node", "add "+name)
	for _, d := range c.drivers {
		c.launch(d.nodeProcess(name), d.Main(name))
	}
	c.launchKubelet(name)
}

// StopNode cuts a machine's power: its kubelet, plugins, containers and mounts are gone,
// while its disks stay attached. The control plane notices after 50 seconds.
func (c *Cluster) StopNode(name string) { c.actOnNode("stop", name, c.stopNode) }

func (c *Cluster) stopNode(name string) {
	if c.machine(name).off {
		c.rejectf("node %s is already stopped", name)
	}
	c.powerOff(name)
	c.world.Note("node", "stop "+name)
}

func (c *Cluster) powerOff(name string) {
	c.endpoint.checkPowerOff(c)
	for _, process := range append([]string{kubeletProcess(name)}, c.pluginsOn(name)...) {
		c.world.Crash(process)
	}
	c.machines[name].off = true
	c.machines[name].powerOff()
	for _, d := range c.drivers {
		c.world.Report(d.LoseNode(name, false)...)
	}
}

// StartNode boots a machine that was stopped.
func (c *Cluster) StartNode(name string) { c.actOnNode("start", name, c.powerOn) }

func (c *Cluster) powerOn(name string) {
	if !c.machine(name).off {
		c.rejectf("node %s is not stopped", name)
	}
	c.machines[name].off = false
	c.world.Note("node", "start "+name)
	for _, process := range append(c.pluginsOn(name), kubeletProcess(name)) {
		c.world.Start(process)
	}
}

// DeleteNode destroys a machine, which frees its disks, and deletes its Node. To delete
// only the object, use Delete.
func (c *Cluster) DeleteNode(name string) { c.actOnNode("delete", name, c.destroyNode) }

func (c *Cluster) destroyNode(name string) {
	c.machine(name)
	c.powerOff(name)
	for _, d := range c.drivers {
		c.world.Report(d.LoseNode(name, true)...)
	}
	c.world.Note("node", "delete "+name)
	for _, process := range append(c.pluginsOn(name), kubeletProcess(name)) {
		c.world.Remove(process)
	}
	delete(c.machines, name)
	c.nodes = slices.DeleteFunc(c.nodes, func(node string) bool { return node == name })
	// The scenario may have deleted the object already.
	_ = c.Client().CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})
}

// Taint puts a taint on a node, in place of any with the same key and effect.
func (c *Cluster) Taint(node string, taint corev1.Taint) {
	c.editTaints(node, func(taints []corev1.Taint) []corev1.Taint {
		return append(slices.DeleteFunc(taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) }), taint)
	})
}

// Untaint removes a node's taints with a key.
func (c *Cluster) Untaint(node, key string) {
	c.editTaints(node, func(taints []corev1.Taint) []corev1.Taint {
		kept := slices.DeleteFunc(taints, func(taint corev1.Taint) bool { return taint.Key == key })
		if len(kept) == len(taints) {
			c.fatalf("node %s has no taint %s", node, key)
		}
		return kept
	})
}

func (c *Cluster) editTaints(name string, edit func([]corev1.Taint) []corev1.Taint) {
	c.up()
	// The taints are read in the same turn as they are written.
	c.act(record.WritePrefix+"node/"+name, func() record.Command {
		node, err := c.Client().CoreV1().Nodes().Get(context.Background(), name, metav1.GetOptions{})
		if err != nil {
			c.fatalf("%v%s", err, suggest.DidYouMean(name, c.nodes))
		}
		patch, err := json.Marshal(map[string]map[string][]corev1.Taint{"spec": {"taints": edit(node.Spec.Taints)}})
		c.must(err)
		c.Patch("node/"+name, types.MergePatchType, string(patch))
		return record.Command{Words: []string{"patch", "node/" + name, "--type", "merge", "-p", string(patch)}}
	})
}

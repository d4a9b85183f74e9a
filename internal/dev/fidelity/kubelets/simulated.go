package kubelets

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
)

const (
	simulatedID   = "node1"
	pluginProcess = "driver@" + simulatedID
	// stepTime is the virtual time that an action gets. It is about what a real one gets, so that neither kubelet
	// reaches a timeout or a periodic sync that the other does not.
	stepTime = 4 * time.Second
)

var kubeletProcess = names.KubeletOf(simulatedID)

// simulatedNode is a world with the kubelet model, the plugin and nothing else.
type simulatedNode struct {
	world   *sim.World
	machine *controllers.Machine
	player  *player
}

func simulate(s sequence) (played sequence, err error) {
	result := sim.Run(sim.Config{Quiet: true}, func(w *sim.World) {
		p := newPlayer(context.Background(), s, w.Client(), simulatedID)
		defer p.release()
		p.plugin.alias("/var/lib/kubelet", "<root>")
		var hosted *hosting.Driver
		if hosted, err = hosting.New(w, p.plugin.driver()); err != nil {
			return
		}
		if err = p.createDriver(); err != nil {
			return
		}
		machine := controllers.NewMachine(simulatedID, nil, func() []string { return []string{pluginProcess} })
		p.node = &simulatedNode{w, machine, p}
		w.Add(pluginProcess, hosted.Main(simulatedID))
		w.Add(kubeletProcess, machine.Run)
		w.Start(pluginProcess)
		w.Start(kubeletProcess)
		w.Advance(stepTime)
		played, err = p.play()
	})
	return played, errors.Join(err, result.Undecided, result.BadInput)
}

func (n *simulatedNode) KillKubelet() error {
	n.world.Crash(kubeletProcess)
	return nil
}

func (n *simulatedNode) StartKubelet() error {
	n.world.Start(kubeletProcess)
	return nil
}

func (n *simulatedNode) Reboot() error {
	n.world.Crash(kubeletProcess)
	n.world.Crash(pluginProcess)
	n.machine.PowerOff()
	n.world.Start(pluginProcess)
	n.world.Start(kubeletProcess)
	return nil
}

func (n *simulatedNode) CrashPlugin() error {
	n.world.Crash(pluginProcess)
	return nil
}

func (n *simulatedNode) StartPlugin() error {
	n.world.Start(pluginProcess)
	return nil
}

func (n *simulatedNode) DeletePluginPod() error {
	n.machine.StopRegistrar(pluginProcess)
	return n.CrashPlugin()
}

func (n *simulatedNode) CreatePluginPod() error { return n.StartPlugin() }

func (n *simulatedNode) settle(_ int, atLeast time.Duration) error {
	n.world.Advance(atLeast + stepTime)
	return nil
}

func (n *simulatedNode) objects() (all objects, err error) {
	ctx, core := n.player.ctx, n.player.client.CoreV1()
	node, nodeErr := core.Nodes().Get(ctx, simulatedID, metav1.GetOptions{})
	csiNode, csiNodeErr := n.player.client.StorageV1().CSINodes().Get(ctx, simulatedID, metav1.GetOptions{})
	pods, podErr := core.Pods(namespace).List(ctx, metav1.ListOptions{})
	claims, claimErr := core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
	events, eventErr := core.Events(namespace).List(ctx, metav1.ListOptions{})
	if err := errors.Join(nodeErr, csiNodeErr, podErr, claimErr, eventErr); err != nil {
		return all, err
	}
	return objects{node, csiNode, pointers(pods.Items), pointers(claims.Items), pointers(events.Items)}, nil
}

func pointers[T any](items []T) (each []*T) {
	for i := range items {
		each = append(each, &items[i])
	}
	return each
}

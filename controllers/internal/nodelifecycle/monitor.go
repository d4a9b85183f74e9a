package nodelifecycle

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
)

// Upstream:
//   - pkg/controller/nodelifecycle/node_lifecycle_controller.go: monitorNodeHealth, tryUpdateNodeHealth, processPod
//   - pkg/controller/util/node/controller_utils.go: MarkPodsNotReady
//
// Differs on purpose: there are no heartbeats or node Leases. A node's grace period starts when its kubelet's process
// goes down.

// The defaults of --node-monitor-period, --node-monitor-grace-period and
// --node-startup-grace-period.
const (
	monitorPeriod      = 5 * time.Second
	gracePeriod        = 50 * time.Second
	startupGracePeriod = time.Minute
)

// monitor is the node lifecycle controller.
type monitor struct {
	*shared
	recorder record.EventRecorder
	silent   func(node string) bool

	nodeQueue, podQueue queue
	// graceEnds holds when each node is to be marked Unknown, and taintsDue when its NoExecute taints are to be
	// updated.
	graceEnds, taintsDue *deadlines
}

func newMonitor(c *shared, silent func(node string) bool) *monitor {
	m := &monitor{
		shared: c, recorder: c.process.Recorder("node-controller"), silent: silent, nodeQueue: c.newQueue(),
		podQueue: c.newQueue(),
	}
	m.graceEnds, m.taintsDue = c.newDeadlines(m.nodeQueue), c.newDeadlines(m.nodeQueue)
	return m
}

func (m *monitor) start() {
	peers := m.newQueue()
	m.process.OnPeerChange(func(string) { peers.Add("heartbeats") })
	m.process.Work(peers, 1, func(context.Context, string) error {
		for _, name := range m.nodes.ListKeys() {
			m.updateGracePeriod(name)
		}
		return nil
	})
	m.process.Work(m.nodeQueue, 8, m.syncNode)
	m.process.Work(m.podQueue, 4, m.syncPod)
}

// updateGracePeriod starts a node's grace period if its kubelet is down, and otherwise cancels it.
func (m *monitor) updateGracePeriod(name string) {
	switch node := m.node(name); {
	case node == nil || readiness(node) == v1.ConditionUnknown || !m.silent(name):
		m.graceEnds.clear(name)
	case readiness(node) == "":
		m.graceEnds.set(name, node.CreationTimestamp.Add(startupGracePeriod))
	default:
		m.graceEnds.set(name, time.Now().Add(gracePeriod))
	}
}

func (m *monitor) syncNode(ctx context.Context, name string) error {
	m.updateGracePeriod(name)
	node := m.node(name)
	switch {
	case node == nil:
		m.taintsDue.clear(name)
		return nil
	case m.graceEnds.passed(name):
		return m.markUnknown(ctx, node)
	default:
		return m.syncTaints(ctx, node)
	}
}

// markUnknown sets the conditions that the kubelet reports to Unknown.
func (m *monitor) markUnknown(ctx context.Context, node *v1.Node) error {
	updated, now := node.DeepCopy(), metav1.Now()
	for _, kind := range []v1.NodeConditionType{v1.NodeReady, v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure} {
		switch condition := nodeCondition(updated, kind); {
		case condition == nil:
			updated.Status.Conditions = append(updated.Status.Conditions, v1.NodeCondition{
				Type: kind, Status: v1.ConditionUnknown, Reason: "NodeStatusNeverUpdated",
				Message:           "Kubelet never posted node status.",
				LastHeartbeatTime: node.CreationTimestamp, LastTransitionTime: now,
			})
		case condition.Status != v1.ConditionUnknown:
			condition.Status, condition.LastTransitionTime = v1.ConditionUnknown, now
			condition.Reason, condition.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
		}
	}
	if _, err := m.client.CoreV1().Nodes().UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
		return ignoreNotFound(err)
	}
	if readiness(node) == v1.ConditionTrue {
		m.recorder.Eventf(node, v1.EventTypeNormal, "NodeNotReady", "Node %s status is now: NodeNotReady", node.Name)
	}
	return nil
}

// syncPod marks a pod as not ready if its node is Unknown, since its kubelet cannot.
func (m *monitor) syncPod(ctx context.Context, key string) error {
	pod := m.pod(key)
	if pod == nil {
		return nil
	}
	ready := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodReady && c.Status != v1.ConditionFalse
	})
	node := m.node(pod.Spec.NodeName)
	if ready < 0 || node == nil || readiness(node) != v1.ConditionUnknown || !m.silent(node.Name) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status.Conditions[ready].Status, pod.Status.Conditions[ready].LastTransitionTime = v1.ConditionFalse, metav1.Now()
	if _, err := m.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return ignoreNotFound(err)
	}
	m.recorder.Event(pod, v1.EventTypeWarning, "NodeNotReady", "Node is not ready")
	return nil
}

func nodeCondition(node *v1.Node, kind v1.NodeConditionType) *v1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}

// readiness is the status of the Ready condition, and empty without one.
func readiness(node *v1.Node) v1.ConditionStatus {
	if ready := nodeCondition(node, v1.NodeReady); ready != nil {
		return ready.Status
	}
	return ""
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

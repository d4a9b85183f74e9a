package nodelifecycle_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/csisim/csisim/controllers/internal/nodelifecycle"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	process      = "node-controller"
	outOfService = `{"spec":{"taints":[{"key":"node.kubernetes.io/out-of-service","effect":"NoExecute"}]}}`
)

var ctx = context.Background()

// cluster is a world with the node "worker", which runs the pod "a". The tests play its kubelet.
type cluster struct {
	*sim.World
	t     testing.TB
	nodes corev1client.NodeInterface
	pods  corev1client.PodInterface
	seen  int
}

func run(t testing.TB, config sim.Config, test func(c *cluster)) trace.Trace {
	t.Helper()
	result := sim.Run(config, func(w *sim.World) {
		w.Add(process, func(p *sim.Process) {
			nodelifecycle.Run(p, func(node string) bool { return !w.Running("kubelet@" + node) })
		})
		w.Start(process)
		c := &cluster{World: w, t: t, nodes: w.Client().CoreV1().Nodes(), pods: w.Client().CoreV1().Pods("default")}
		c.addNode("worker")
		c.addPod("a", "worker")
		c.Settle()
		c.timeline()
		test(c)
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
	return result.Trace
}

func (c *cluster) ok(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

func (c *cluster) addNode(name string) {
	c.Add("kubelet@"+name, func(*sim.Process) {})
	c.Start("kubelet@" + name)
	c.register(name)
}

func (c *cluster) register(name string) {
	c.ok(c.nodes.Create(ctx, &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}, metav1.CreateOptions{}))
}

func (c *cluster) addPod(name, node string, tolerations ...v1.Toleration) {
	c.ok(c.pods.Create(ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.PodSpec{NodeName: node, Tolerations: tolerations, Containers: []v1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{}))
	c.patchPod(name, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, "status")
}

func (c *cluster) patchPod(name, patch string, subresource ...string) {
	c.ok(c.pods.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (c *cluster) patchNode(patch string, subresource ...string) {
	c.ok(c.nodes.Patch(ctx, "worker", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (c *cluster) report(condition v1.NodeConditionType, status v1.ConditionStatus) {
	c.patchNode(fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q}]}}`, condition, status), "status")
}

func (c *cluster) deleteNode(name string) {
	assert.NoError(c.t, c.nodes.Delete(ctx, name, metav1.DeleteOptions{}))
}

func (c *cluster) taints() (taints []string) {
	node, err := c.nodes.Get(ctx, "worker", metav1.GetOptions{})
	assert.NoError(c.t, err)
	for _, taint := range node.Spec.Taints {
		taints = append(taints, strings.TrimPrefix(taint.ToString(), "node.kubernetes.io/"))
	}
	return taints
}

// podStates gives each pod's name, phase, conditions, and whether it is terminating.
func (c *cluster) podStates() (states []string) {
	pods, err := c.pods.List(ctx, metav1.ListOptions{})
	assert.NoError(c.t, err)
	for _, pod := range pods.Items {
		var words []string
		for _, condition := range pod.Status.Conditions {
			words = append(words, strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status,
				condition.Reason), "/"))
		}
		slices.Sort(words)
		if pod.DeletionTimestamp != nil {
			words = append(words, "terminating")
		}
		states = append(states, fmt.Sprintf("%s %s %s", pod.Name, pod.Status.Phase, strings.Join(words, " ")))
	}
	return states
}

// timeline lists the controller's writes and Events since the last call, each with its second.
func (c *cluster) timeline() (lines []string) {
	for _, step := range c.Trace()[c.seen:] {
		at := int(step.Time / time.Second)
		if step.Process == process && len(step.Changes) > 0 {
			lines = append(lines, fmt.Sprintf("%ds %s %s", at, step.Verb, step.Object))
		}
		for _, event := range step.Events {
			lines = append(lines, fmt.Sprintf("%ds %s: %s", at, event.Reason, event.Message))
		}
	}
	c.seen = len(c.Trace())
	return lines
}

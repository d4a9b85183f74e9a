package nodelifecycle

import (
	"context"
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/controller/nodelifecycle/node_lifecycle_controller.go: doNoScheduleTaintingPass, doNoExecuteTaintingPass,
//     processTaintBaseEviction
//   - pkg/controller/controller_utils.go: PatchNodeTaints
//
// Differs on purpose: there are no zone rate limits, and evictions do not pause when every node is down.

// taintRule ties a taint to the state of a node that calls for it.
type taintRule struct {
	key     string
	applies func(*v1.Node) bool
}

var noExecuteRules = []taintRule{
	{v1.TaintNodeNotReady, conditionIs(v1.NodeReady, v1.ConditionFalse)},
	{v1.TaintNodeUnreachable, conditionIs(v1.NodeReady, v1.ConditionUnknown)},
}

var noScheduleRules = slices.Concat(noExecuteRules, []taintRule{
	{v1.TaintNodeMemoryPressure, conditionIs(v1.NodeMemoryPressure, v1.ConditionTrue)},
	{v1.TaintNodeDiskPressure, conditionIs(v1.NodeDiskPressure, v1.ConditionTrue)},
	{v1.TaintNodePIDPressure, conditionIs(v1.NodePIDPressure, v1.ConditionTrue)},
	{v1.TaintNodeNetworkUnavailable, conditionIs(v1.NodeNetworkUnavailable, v1.ConditionTrue)},
	{v1.TaintNodeUnschedulable, func(node *v1.Node) bool { return node.Spec.Unschedulable }},
})

func conditionIs(kind v1.NodeConditionType, status v1.ConditionStatus) func(*v1.Node) bool {
	return func(node *v1.Node) bool {
		condition := nodeCondition(node, kind)
		return condition != nil && condition.Status == status
	}
}

// syncTaints corrects NoSchedule taints at once, and NoExecute taints at the next poll.
func (m *monitor) syncTaints(ctx context.Context, node *v1.Node) error {
	if taints, changed := applyRules(node, noScheduleRules, v1.TaintEffectNoSchedule); changed {
		return m.patchTaints(ctx, node, taints)
	}
	taints, changed := applyRules(node, noExecuteRules, v1.TaintEffectNoExecute)
	m.taintsDue.setIf(changed && readiness(node) != "", node.Name, m.nextPoll(monitorPeriod))
	if !m.taintsDue.passed(node.Name) {
		return nil
	}
	return m.patchTaints(ctx, node, taints)
}

func applyRules(node *v1.Node, rules []taintRule, effect v1.TaintEffect) (taints []v1.Taint, changed bool) {
	taints = slices.Clone(node.Spec.Taints)
	for _, rule := range rules {
		i := slices.IndexFunc(taints, func(taint v1.Taint) bool { return taint.Key == rule.key && taint.Effect == effect })
		switch wanted := rule.applies(node); {
		case wanted && i < 0:
			taints, changed = append(taints, v1.Taint{Key: rule.key, Effect: effect, TimeAdded: new(metav1.Now())}), true
		case !wanted && i >= 0:
			taints, changed = slices.Delete(taints, i, i+1), true
		}
	}
	return taints, changed
}

// patchTaints replaces the whole list. The patch has the resourceVersion, so that it cannot undo another writer's
// taint.
func (m *monitor) patchTaints(ctx context.Context, node *v1.Node, taints []v1.Taint) error {
	if len(taints) == 0 {
		taints = nil
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": node.ResourceVersion},
		"spec":     map[string][]v1.Taint{"taints": taints},
	})
	if err != nil {
		return err
	}
	_, err = m.client.CoreV1().Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return ignoreNotFound(err)
}

package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulingcorev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/nodeunschedulable/node_unschedulable.go: Filter
//   - pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go: Filter
//   - pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go: PreFilter, Filter
//   - pkg/scheduler/framework/plugins/noderesources/fit.go: fitsRequest
//
// Differs on purpose: only pods, CPU and memory are counted, and a resource that the node does not report is
// unlimited.

func (s *scheduler) nodeUnschedulable(pod *v1.Pod) filter {
	cordon := &v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	return func(info *nodeInfo) *rejection {
		if info.node.Spec.Unschedulable &&
			!schedulingcorev1.TolerationsTolerateTaint(s.logger, pod.Spec.Tolerations, cordon, false) {
			return reject("node(s) were unschedulable")
		}
		return nil
	}
}

func (s *scheduler) taintToleration(pod *v1.Pod) filter {
	forbids := func(taint *v1.Taint) bool { return taint.Effect != v1.TaintEffectPreferNoSchedule }
	return func(info *nodeInfo) *rejection {
		taints, tolerations := info.node.Spec.Taints, pod.Spec.Tolerations
		if _, found := schedulingcorev1.FindMatchingUntoleratedTaint(s.logger, taints, tolerations, forbids, false); found {
			return reject("node(s) had untolerated taint(s)")
		}
		return nil
	}
}

// namedNodes rejects all others if each term of a pod's node affinity names its nodes, as that of a DaemonSet's pod does.
// Upstream runs no filter on those, so they have a reason of their own.
func namedNodes(pod *v1.Pod) filter {
	var terms []v1.NodeSelectorTerm
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		terms = ptr.Deref(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, v1.NodeSelector{}).NodeSelectorTerms
	}
	namesNodes := func(r v1.NodeSelectorRequirement) bool {
		return r.Key == metav1.ObjectNameField && r.Operator == v1.NodeSelectorOpIn
	}
	applies := len(terms) > 0 && !slices.ContainsFunc(terms, func(term v1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchFields, namesNodes)
	})
	return func(info *nodeInfo) *rejection {
		leavesOut := func(r v1.NodeSelectorRequirement) bool {
			return namesNodes(r) && !slices.Contains(r.Values, info.node.Name)
		}
		if applies && !slices.ContainsFunc(terms, func(term v1.NodeSelectorTerm) bool { return !slices.ContainsFunc(term.MatchFields, leavesOut) }) {
			return reject("node(s) didn't satisfy plugin(s) [NodeAffinity]")
		}
		return nil
	}
}

func nodeAffinity(pod *v1.Pod) filter {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(info *nodeInfo) *rejection {
		// A term that does not parse matches nothing.
		if matches, _ := required.Match(info.node); !matches {
			return reject("node(s) didn't match Pod's node affinity/selector")
		}
		return nil
	}
}

func nodeResourcesFit(pod *v1.Pod) filter {
	wanted := requestsOf(pod)
	return func(info *nodeInfo) *rejection {
		allocatable := info.node.Status.Allocatable
		var reasons []string
		tooSmall := false
		if pods, ok := allocatable[v1.ResourcePods]; ok && int64(len(info.pods)) >= pods.Value() {
			reasons = append(reasons, "Too many pods")
		}
		check := func(name v1.ResourceName, wanted, used, available int64) {
			if _, ok := allocatable[name]; ok && wanted > 0 && wanted > available-used {
				reasons = append(reasons, "Insufficient "+string(name))
				tooSmall = tooSmall || wanted > available
			}
		}
		check(v1.ResourceCPU, wanted.milliCPU, info.requested.milliCPU, allocatable.Cpu().MilliValue())
		check(v1.ResourceMemory, wanted.memory, info.requested.memory, allocatable.Memory().Value())
		if reasons == nil {
			return nil
		}
		return &rejection{reasons: reasons, resolvable: !tooSmall, events: []clusterEvent{podRemoved}}
	}
}

package kubelet

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/kubelet/lifecycle/predicate.go: Admit, generalFilter
//
// Differs on purpose: only the number of pods, node affinity and NoExecute taints are checked. CPU and memory are
// not.

// admit admits a pod or rejects it permanently. It matters for pods that set spec.nodeName themselves, and so bypass
// the scheduler.
func (k *kubelet) admit(ctx context.Context, p *pod) error {
	if reason, _ := k.rejectionReason(ctx, p.object); reason != "" {
		// The scheduler may have seen a later version of the Node, so it is read again before the pod is rejected.
		node, err := k.client.CoreV1().Nodes().Get(ctx, k.machine.name, metav1.GetOptions{})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if ignoreNotFound(err) != nil || p.finalPhase != "" {
			return err
		}
		if err == nil {
			k.updateCachedNode(node)
		}
	}
	if reason, message := k.rejectionReason(ctx, p.object); reason != "" {
		k.rejectPod(p, reason, message)
	} else {
		p.admitted = true
	}
	return nil
}

func (k *kubelet) rejectionReason(ctx context.Context, candidate *v1.Pod) (reason, message string) {
	used := 0
	for _, other := range k.pods {
		if other.admitted && other.finalPhase == "" {
			used++
		}
	}
	if used >= maxPods {
		return "OutOfpods", fmt.Sprintf("Node didn't have enough resource: pods, requested: 1, used: %d, capacity: %d",
			used, maxPods)
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(candidate).Match(k.node.object); err != nil || !matches {
		return "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
	}
	evicts := func(taint *v1.Taint) bool { return taint.Effect == v1.TaintEffectNoExecute }
	taints, tolerations := k.node.object.Spec.Taints, candidate.Spec.Tolerations
	if _, found := corev1helpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), taints, tolerations, evicts, false); found {
		return "TaintToleration", "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"
	}
	return "", ""
}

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

// admit admits a pod or rejects it for good. It matters for pods that name their node themselves.
func (k *kubelet) admit(ctx context.Context, p *pod) error {
	if reason, _ := k.objection(ctx, p.object); reason != "" {
		// The scheduler may have seen a later Node than we have.
		node, err := k.client.CoreV1().Nodes().Get(ctx, k.machine.name, metav1.GetOptions{})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if ignoreNotFound(err) != nil || p.ended != "" {
			return err
		}
		if err == nil {
			k.learnNode(node)
		}
	}
	if reason, message := k.objection(ctx, p.object); reason != "" {
		k.reject(p, reason, message)
	} else {
		p.admitted = true
	}
	return nil
}

func (k *kubelet) objection(ctx context.Context, candidate *v1.Pod) (reason, message string) {
	used := 0
	for _, other := range k.pods {
		if other.admitted && other.ended == "" {
			used++
		}
	}
	if used >= maxPods {
		return "OutOfpods", fmt.Sprintf("Node didn't have enough resource: pods, requested: 1, used: %d, capacity: %d", used, maxPods)
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(candidate).Match(k.node.object); err != nil || !matches {
		return "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
	}
	evicts := func(taint *v1.Taint) bool { return taint.Effect == v1.TaintEffectNoExecute }
	if _, found := corev1helpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), k.node.object.Spec.Taints, candidate.Spec.Tolerations, evicts, false); found {
		return "TaintToleration", "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"
	}
	return "", ""
}

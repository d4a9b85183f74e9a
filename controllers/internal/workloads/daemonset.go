package workloads

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"
	schedulingcorev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/controller/daemon/daemon_controller.go: syncDaemonSet, podsShouldBeOnNode, NodeShouldRunDaemonPod,
//     updateDaemonSetStatus
//   - pkg/controller/daemon/update.go: rollingUpdate
//   - pkg/controller/daemon/util/daemonset_util.go: AddOrUpdateDaemonPodTolerations, ReplaceDaemonSetPodNodeNameNodeAffinity
//
// Differs on purpose: there are no ControllerRevisions, and an update never starts a new pod beside the old one.

// daemonSetController keeps one pod on each node that suits it. The scheduler still places that pod, and so checks
// its volumes.
type daemonSetController struct {
	*shared
	recorder  record.EventRecorder
	loop      *loop
	ownership ownership[*v1.Pod]
	expected  *expectations
	// failures slows down the replacement of pods that a node keeps rejecting.
	failures *flowcontrol.Backoff
}

func addDaemonSetController(c *shared) {
	d := &daemonSetController{
		shared: c, recorder: c.process.Recorder("daemonset-controller"), ownership: ownership[*v1.Pod]{c.daemonSets, c.pods},
		failures: flowcontrol.NewBackOff(time.Second, 15*time.Minute),
	}
	d.loop = c.newLoop(d.sync)
	d.expected = c.newExpectations(d.loop)
	c.daemonSets.onEach(d.loop.add)
	d.ownership.enqueueOwners(d.loop, func(set metav1.Object) *metav1.LabelSelector { return set.(*appsv1.DaemonSet).Spec.Selector })
	c.nodes.onChange(func(old, current metav1.Object) {
		if old != nil && current != nil && maps.Equal(old.GetLabels(), current.GetLabels()) &&
			equality.Semantic.DeepEqual(old.(*v1.Node).Spec.Taints, current.(*v1.Node).Spec.Taints) {
			return
		}
		for _, key := range c.daemonSets.informer.GetStore().ListKeys() {
			d.loop.queue.Add(key)
		}
	})
}

// daemonPlan is what one sync does, and the status that it finds.
type daemonPlan struct {
	create, remove, outdated []*v1.Pod
	status                   appsv1.DaemonSetStatus
}

func (d *daemonSetController) sync(ctx context.Context, key string) error {
	set, ok := d.daemonSets.cached(key).(*appsv1.DaemonSet)
	if !ok {
		d.expected.forget(key)
		return nil
	}
	if d.isStale(set) || set.DeletionTimestamp != nil {
		return nil
	}
	if current, err := d.expected.areMet(set); !current {
		return err
	}
	pods, err := d.ownership.claimDependents(set, set.Spec.Selector, nil)
	if err != nil {
		return err
	}
	plan := d.plan(ctx, set, pods)
	if update := set.Spec.UpdateStrategy.RollingUpdate; set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		budget, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, int(plan.status.DesiredNumberScheduled), true) // A bad value counts as one.
		budget = max(budget, 1) - int(plan.status.NumberUnavailable)
		for _, pod := range plan.outdated {
			if !ready(pod) || budget > 0 {
				plan.remove, budget = append(plan.remove, pod), budget-int(oneIf(ready(pod)))
			}
		}
	}
	if len(plan.create)+len(plan.remove) > 0 {
		expected := d.expected.expect(set)
		_, err = d.createPods(ctx, expected, d.recorder, set, plan.create)
		err = errors.Join(err, d.deletePods(ctx, expected, d.recorder, set, plan.remove))
	}
	if equality.Semantic.DeepEqual(plan.status, set.Status) {
		return err
	}
	set = set.DeepCopy()
	set.Status = plan.status
	saved, statusErr := d.client.AppsV1().DaemonSets(set.Namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})
	return errors.Join(err, d.recordWrite(set, saved, statusErr))
}

func (d *daemonSetController) plan(ctx context.Context, set *appsv1.DaemonSet, pods []*v1.Pod) daemonPlan {
	plan := daemonPlan{status: appsv1.DaemonSetStatus{ObservedGeneration: set.Generation}}
	status, hash, byNode := &plan.status, d.templateHash(&set.Spec.Template), map[string][]*v1.Pod{}
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range pods {
		byNode[targetOf(pod)] = append(byNode[targetOf(pod)], pod)
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && d.nodes.cached(targetOf(pod)) == nil {
			plan.remove = append(plan.remove, pod)
		}
	}
	model := d.daemonSets.newPod(set, &set.Spec.Template)
	metav1.SetMetaDataLabel(&model.ObjectMeta, appsv1.DefaultDaemonSetUniqueLabelKey, hash)
	addDaemonTolerations(&model.Spec)
	for _, name := range slices.Sorted(slices.Values(d.nodes.informer.GetStore().ListKeys())) {
		starts, stays := suits(klog.FromContext(ctx), model, d.nodes.cached(name).(*v1.Node))
		if starts && len(byNode[name]) == 0 {
			plan.create = append(plan.create, onNode(model, name))
		}
		var kept *v1.Pod
		for _, pod := range byNode[name] {
			switch key := string(set.UID) + name; {
			case pod.DeletionTimestamp != nil:
			case stays && !finished(pod) && kept == nil:
				kept = pod
			case finished(pod) && d.failures.IsInBackOffSinceUpdate(key, time.Now()):
				d.loop.after(keyOf(set), d.failures.Get(key))
			default:
				d.failures.Next(key, time.Now())
				plan.remove = append(plan.remove, pod)
			}
		}
		status.DesiredNumberScheduled += oneIf(starts)
		status.NumberMisscheduled += oneIf(!starts && len(byNode[name]) > 0)
		status.CurrentNumberScheduled += oneIf(starts && len(byNode[name]) > 0)
		if !starts || kept == nil {
			continue
		}
		status.NumberReady += oneIf(ready(kept))
		status.NumberAvailable += oneIf(d.loop.available(set, kept, set.Spec.MinReadySeconds))
		if kept.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash {
			status.UpdatedNumberScheduled++
		} else {
			plan.outdated = append(plan.outdated, kept)
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return plan
}

// suits says whether a pod may start on a node, and whether one that is there may stay.
func suits(logger klog.Logger, pod *v1.Pod, node *v1.Node) (starts, stays bool) {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // A term that does not parse matches nothing.
	if !matches || cmp.Or(pod.Spec.NodeName, node.Name) != node.Name {
		return false, false
	}
	tolerates := func(effects ...v1.TaintEffect) bool {
		_, found := schedulingcorev1.FindMatchingUntoleratedTaint(logger, node.Spec.Taints, pod.Spec.Tolerations,
			func(taint *v1.Taint) bool { return slices.Contains(effects, taint.Effect) }, false)
		return !found
	}
	return tolerates(v1.TaintEffectNoExecute, v1.TaintEffectNoSchedule), tolerates(v1.TaintEffectNoExecute)
}

// addDaemonTolerations keeps the pods on a node that is cordoned or in trouble.
func addDaemonTolerations(spec *v1.PodSpec) {
	tolerate := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			wanted := v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect}
			spec.Tolerations = append(slices.DeleteFunc(spec.Tolerations, func(other v1.Toleration) bool { return wanted.MatchToleration(&other) }), wanted)
		}
	}
	tolerate(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	tolerate(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
}

// onNode gives a copy of the pod that the scheduler can place only on one node.
func onNode(pod *v1.Pod, node string) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
	pod.Spec.Affinity.NodeAffinity = cmp.Or(pod.Spec.Affinity.NodeAffinity, &v1.NodeAffinity{})
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}},
	}}}
	return pod
}

// targetOf is the node that a pod is on, or that onNode has chosen for it.
func targetOf(pod *v1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
			return term.MatchFields[0].Values[0]
		}
	}
	return ""
}

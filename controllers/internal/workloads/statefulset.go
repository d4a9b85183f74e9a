package workloads

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/csisim/csisim/internal/release"
)

// Upstream:
//   - pkg/controller/statefulset/stateful_set.go: sync, getPodsForStatefulSet
//   - pkg/controller/statefulset/stateful_set_control.go: updateStatefulSet, processReplica, processCondemned,
//     updateStatefulSetStatus
//   - pkg/controller/statefulset/stateful_pod_control.go: CreateStatefulPod, DeleteStatefulPod
//
// Differs on purpose: a Parallel set's requests are sent one after another. A change of a claim
// or a ControllerRevision queues its set, where upstream relies on retries.

// statefulSetController keeps a pod for each ordinal. Names are fixed, so a pod is replaced
// only once its object is gone, however long its node takes.
type statefulSetController struct {
	*shared
	recorder     record.EventRecorder
	loop         *loop
	written      ownWrites
	podOwnership ownership[*v1.Pod]
	history      ownership[*appsv1.ControllerRevision]
}

// statefulSetSync is the state of one sync of a StatefulSet.
type statefulSetSync struct {
	*statefulSetController
	set       *appsv1.StatefulSet
	byOrdinal map[int]*v1.Pod
	// The wanted ordinals run from first up to, and without, end.
	first, end int
	ordered    bool
	// current is the revision that a rollout comes from, and update the one it goes to.
	current, update revision
}

func addStatefulSetController(c *shared) {
	s := &statefulSetController{
		shared: c, recorder: c.process.Recorder("statefulset-controller"), written: c.newOwnWrites(),
		podOwnership: ownership[*v1.Pod]{c.statefulSets, c.pods},
		history:      ownership[*appsv1.ControllerRevision]{c.statefulSets, c.revisions},
	}
	s.loop = c.newLoop(s.sync)
	c.statefulSets.onEach(s.loop.add)
	selector := func(set metav1.Object) *metav1.LabelSelector { return set.(*appsv1.StatefulSet).Spec.Selector }
	s.podOwnership.enqueueOwners(s.loop, selector)
	s.history.enqueueOwners(s.loop, selector)
	c.claims.onEach(func(claim metav1.Object) {
		for _, set := range c.statefulSets.indexed(cache.NamespaceIndex, claim.GetNamespace()) {
			if strings.Contains(claim.GetName(), "-"+set.GetName()+"-") {
				s.loop.add(set)
			}
		}
	})
}

// ordinalOf is negative for a pod that is not named after the set.
func ordinalOf(set *appsv1.StatefulSet, pod *v1.Pod) int {
	suffix, named := strings.CutPrefix(pod.Name, set.Name+"-")
	if ordinal, err := strconv.Atoi(suffix); named && err == nil && strconv.Itoa(ordinal) == suffix {
		return ordinal
	}
	return -1
}

func (s *statefulSetController) sync(ctx context.Context, key string) error {
	if err := s.written.ensureCached(key); err != nil {
		return err
	}
	set, ok := s.statefulSets.cached(key).(*appsv1.StatefulSet)
	if !ok || s.isStale(set) {
		return nil
	}
	pods, err := s.podOwnership.claimDependents(set, set.Spec.Selector, func(pod *v1.Pod) bool {
		return ordinalOf(set, pod) >= 0
	})
	if err != nil || set.DeletionTimestamp != nil {
		return err
	}
	r := &statefulSetSync{
		statefulSetController: s, set: set, byOrdinal: map[int]*v1.Pod{},
		ordered: set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
	if set.Spec.Ordinals != nil {
		r.first = int(set.Spec.Ordinals.Start)
	}
	r.end = r.first + int(*set.Spec.Replicas)
	for _, pod := range pods {
		r.byOrdinal[ordinalOf(set, pod)] = pod
	}
	if err := r.loadRevisions(ctx); err != nil {
		return err
	}
	err = r.reconcilePods(ctx)
	if statusErr := r.updateStatus(ctx, pods); statusErr != nil {
		return errors.Join(err, statusErr)
	}
	return err
}

// reconcilePods scales up, then down, then updates. An ordered set stops at the first pod that it
// must wait for.
func (r *statefulSetSync) reconcilePods(ctx context.Context) error {
	var errs []error
	for ordinal := r.first; ordinal < r.end; ordinal++ {
		err := r.processReplica(ctx, ordinal)
		if r.ordered && (err != nil || !r.healthy(r.byOrdinal[ordinal])) {
			return err
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return errs[0]
	}
	if condemned := r.condemned(); len(condemned) > 0 {
		err := r.scaleDown(ctx, condemned)
		if err != nil || r.ordered {
			return err
		}
	}
	if r.set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return nil
	}
	if r.process.Release().Has(release.StatefulSetMaxUnavailable) {
		return r.updateWithinBudget(ctx)
	}
	for ordinal := r.end - 1; ordinal >= r.first+r.partition(); ordinal-- {
		pod := r.byOrdinal[ordinal]
		if pod != nil && !finished(pod) && pod.Labels[appsv1.StatefulSetRevisionLabel] != r.update.name {
			return r.deletePod(ctx, pod)
		}
		if !r.healthy(pod) {
			break
		}
	}
	return nil
}

func (r *statefulSetSync) healthy(pod *v1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && r.loop.available(r.set, pod, r.set.Spec.MinReadySeconds)
}

func (r *statefulSetSync) partition() int {
	if rolling := r.set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		return int(*rolling.Partition)
	}
	return 0
}

// processReplica creates the pod for one wanted ordinal, or deletes it if it has finished, and keeps its claims up to
// date.
func (r *statefulSetSync) processReplica(ctx context.Context, ordinal int) error {
	pod := r.byOrdinal[ordinal]
	switch {
	case pod == nil:
		return r.createPod(ctx, ordinal)
	case finished(pod):
		return r.deletePod(ctx, pod)
	case pod.DeletionTimestamp != nil && r.ordered:
		return nil
	case pod.Status.Phase == v1.PodPending:
		if err := r.createClaims(ctx, pod); err != nil {
			return err
		}
	}
	return r.applyRetention(ctx, pod, false)
}

// condemned lists the pods outside the wanted range, highest ordinal first.
func (r *statefulSetSync) condemned() []*v1.Pod {
	var pods []*v1.Pod
	for _, ordinal := range slices.Backward(slices.Sorted(maps.Keys(r.byOrdinal))) {
		if ordinal < r.first || ordinal >= r.end {
			pods = append(pods, r.byOrdinal[ordinal])
		}
	}
	return pods
}

func (r *statefulSetSync) scaleDown(ctx context.Context, condemned []*v1.Pod) error {
	for _, pod := range condemned {
		if err := r.applyRetention(ctx, pod, true); err != nil {
			return err
		}
	}
	if r.ordered {
		// An unhealthy pod goes only if every pod below it is healthy.
		if !r.healthy(condemned[0]) && slices.ContainsFunc(condemned[1:], func(pod *v1.Pod) bool { return !r.healthy(pod) }) {
			return nil
		}
		condemned = condemned[:1]
	}
	for _, pod := range condemned {
		if err := r.deletePod(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

func (r *statefulSetSync) createPod(ctx context.Context, ordinal int) error {
	from := r.update
	if ordinal < r.first+r.partition() {
		from = r.current
	}
	pod := r.statefulSets.newPod(r.set, from.template)
	pod.Name = r.set.Name + "-" + strconv.Itoa(ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, r.set.Spec.ServiceName
	pod.Labels = labels.Merge(pod.Labels, labels.Set{
		appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal),
		appsv1.StatefulSetRevisionLabel: from.name,
	})
	r.addClaimVolumes(pod)
	if r.hasStaleClaim(pod) {
		return nil
	}
	err := r.createClaims(ctx, pod)
	if err == nil {
		var created *v1.Pod
		created, err = r.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		if err == nil {
			r.written.record(r.set, r.pods, created)
		}
	}
	if !apierrors.IsAlreadyExists(err) {
		r.report("Create", pod, err)
	}
	return err
}

func (r *statefulSetSync) deletePod(ctx context.Context, pod *v1.Pod) error {
	if pod.DeletionTimestamp != nil || r.isStale(pod) {
		return nil
	}
	err := r.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, withUIDPrecondition(pod))
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		r.replaced[pod.UID] = pod.ResourceVersion
	}
	r.report("Delete", pod, err)
	return err
}

func (r *statefulSetSync) report(verb string, pod *v1.Pod, err error) {
	if err != nil {
		r.recorder.Eventf(r.set, v1.EventTypeWarning, "Failed"+verb, "%s Pod %s in StatefulSet %s failed error: %v",
			strings.ToLower(verb), pod.Name, r.set.Name, err)
		return
	}
	r.recorder.Eventf(r.set, v1.EventTypeNormal, "Successful"+verb, "%s Pod %s in StatefulSet %s successful",
		strings.ToLower(verb), pod.Name, r.set.Name)
}

func (r *statefulSetSync) updateStatus(ctx context.Context, pods []*v1.Pod) error {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: r.set.Generation, Replicas: int32(len(pods)),
		CurrentRevision: r.current.name, UpdateRevision: r.update.name, CollisionCount: new(int32(0)),
	}
	for _, pod := range pods {
		status.ReadyReplicas += oneIf(ready(pod))
		status.AvailableReplicas += oneIf(r.loop.available(r.set, pod, r.set.Spec.MinReadySeconds))
		if pod.DeletionTimestamp == nil {
			status.CurrentReplicas += oneIf(pod.Labels[appsv1.StatefulSetRevisionLabel] == r.current.name)
			status.UpdatedReplicas += oneIf(pod.Labels[appsv1.StatefulSetRevisionLabel] == r.update.name)
		}
	}
	// With OnDelete the current revision never moves on.
	if wanted := *r.set.Spec.Replicas; r.set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		status.CurrentRevision, status.CurrentReplicas = status.UpdateRevision, status.UpdatedReplicas
	}
	if equality.Semantic.DeepEqual(status, r.set.Status) {
		return nil
	}
	set := r.set.DeepCopy()
	set.Status = status
	saved, err := r.client.AppsV1().StatefulSets(set.Namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})
	return r.recordWrite(set, saved, err)
}

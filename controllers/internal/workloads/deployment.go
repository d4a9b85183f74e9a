package workloads

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/record"
)

// Upstream:
//   - pkg/controller/deployment/deployment_controller.go: syncDeployment, deletePod
//   - pkg/controller/deployment/sync.go: getNewReplicaSet, scaleReplicaSet, cleanupDeployment
//   - pkg/controller/deployment/util/deployment_util.go: ResolveFenceposts, EqualIgnoreHash
//
// Differs on purpose: hash collisions and the deprecated rollback annotation are not handled.

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	desiredAnnotation  = "deployment.kubernetes.io/desired-replicas"
	maximumAnnotation  = "deployment.kubernetes.io/max-replicas"
)

// deploymentController keeps a ReplicaSet for each pod template, and moves replicas to the newest.
type deploymentController struct {
	*shared
	recorder  record.EventRecorder
	ownership ownership[*appsv1.ReplicaSet]
}

// deploymentSync is the state of one sync of a Deployment. Its ReplicaSets are copies, which it updates after each
// write.
type deploymentSync struct {
	*deploymentController
	deployment *appsv1.Deployment
	// latest has the Deployment's template, and is nil until it is created.
	latest *appsv1.ReplicaSet
	// old is the others, oldest first.
	old                          []*appsv1.ReplicaSet
	replicas, surge, unavailable int32
}

func addDeploymentController(c *shared) {
	d := &deploymentController{c, c.process.Recorder("deployment-controller"),
		ownership[*appsv1.ReplicaSet]{c.deployments, c.replicaSets}}
	l := c.newLoop(d.sync)
	c.deployments.onEach(l.add)
	d.ownership.enqueueOwners(l, func(deployment metav1.Object) *metav1.LabelSelector {
		return deployment.(*appsv1.Deployment).Spec.Selector
	})
	// Recreate waits for pods that no ReplicaSet's status counts any more.
	c.pods.onChange(func(old, pod metav1.Object) {
		if old == nil || pod != nil && !finished(pod.(*v1.Pod)) {
			return
		}
		if owner := metav1.GetControllerOfNoCopy(old); owner != nil {
			set := c.replicaSets.cached(old.GetNamespace() + "/" + owner.Name)
			if set != nil && metav1.GetControllerOfNoCopy(set) != nil {
				l.queue.Add(set.GetNamespace() + "/" + metav1.GetControllerOfNoCopy(set).Name)
			}
		}
	})
}

func (d *deploymentController) sync(ctx context.Context, key string) error {
	deployment, ok := d.deployments.cached(key).(*appsv1.Deployment)
	if !ok || d.isStale(deployment) {
		return nil
	}
	sets, err := d.ownership.claimDependents(deployment, deployment.Spec.Selector, nil)
	if err != nil || slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return d.isStale(set) }) {
		return err
	}
	r := &deploymentSync{deploymentController: d, deployment: deployment, replicas: *deployment.Spec.Replicas}
	if err := r.resolveLimits(); err != nil {
		return err
	}
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	for _, set := range sets {
		if r.latest == nil && sameTemplate(set.Spec.Template, deployment.Spec.Template) {
			r.latest = set.DeepCopy()
		} else {
			r.old = append(r.old, set.DeepCopy())
		}
	}

	switch {
	case deployment.DeletionTimestamp != nil:
	case deployment.Spec.Paused || r.isScalingEvent():
		err = r.scaleToReplicas(ctx)
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		err = r.rolloutRecreate(ctx)
	default:
		err = r.rolloutRolling(ctx)
	}
	if err != nil {
		return err
	}
	if err := r.updateStatus(ctx); err != nil {
		return err
	}
	return r.trimHistory(ctx)
}

// resolveLimits rounds the surge up and the unavailable down. So by default a lone pod is
// replaced only once its successor is available, which a ReadWriteOnce volume can prevent.
func (r *deploymentSync) resolveLimits() error {
	limits := r.deployment.Spec.Strategy.RollingUpdate
	if r.deployment.Spec.Strategy.Type != appsv1.RollingUpdateDeploymentStrategyType {
		return nil
	}
	surge, err := intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, int(r.replicas), true)
	if err != nil {
		return err
	}
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, int(r.replicas), false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	r.surge, r.unavailable = int32(surge), min(int32(unavailable), r.replicas)
	return err
}

func revisionOf(set *appsv1.ReplicaSet) int {
	revision, _ := strconv.Atoi(set.Annotations[revisionAnnotation]) // Without one it is the oldest.
	return revision
}

func sameTemplate(a, b v1.PodTemplateSpec) bool {
	a.Labels, b.Labels = maps.Clone(a.Labels), maps.Clone(b.Labels)
	delete(a.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(b.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return equality.Semantic.DeepEqual(a, b)
}

func (r *deploymentSync) all() []*appsv1.ReplicaSet {
	if r.latest == nil {
		return r.old
	}
	return append(slices.Clip(r.old), r.latest)
}

// setLatest creates or scales the latest ReplicaSet. One that is rolled back to gets a new revision.
func (r *deploymentSync) setLatest(ctx context.Context, replicas int32) error {
	revision := 1
	for _, set := range r.old {
		revision = max(revision, revisionOf(set)+1)
	}
	if r.latest != nil {
		return r.save(ctx, r.latest, func(set *appsv1.ReplicaSet) {
			set.Spec.Replicas, set.Spec.MinReadySeconds = &replicas, r.deployment.Spec.MinReadySeconds
			set.Annotations[revisionAnnotation] = strconv.Itoa(max(revision, revisionOf(set)))
		})
	}
	spec := r.deployment.Spec.DeepCopy()
	hash := r.templateHash(&spec.Template)
	label := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	spec.Template.Labels = labels.Merge(spec.Template.Labels, label)
	spec.Selector.MatchLabels = labels.Merge(spec.Selector.MatchLabels, label)
	set, err := r.client.AppsV1().ReplicaSets(r.deployment.Namespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: r.deployment.Name + "-" + hash, Labels: spec.Template.Labels,
			OwnerReferences: r.deployments.controlledBy(r.deployment),
			Annotations:     labels.Merge(r.sizeAnnotations(), labels.Set{revisionAnnotation: strconv.Itoa(revision)}),
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas, MinReadySeconds: spec.MinReadySeconds, Selector: spec.Selector, Template: spec.Template,
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	r.latest = set
	r.recordScaling(set, 0)
	return nil
}

func (r *deploymentSync) sizeAnnotations() labels.Set {
	return labels.Set{
		desiredAnnotation: strconv.Itoa(int(r.replicas)), maximumAnnotation: strconv.Itoa(int(r.replicas + r.surge)),
	}
}

func (r *deploymentSync) scale(ctx context.Context, set *appsv1.ReplicaSet, replicas int32) error {
	if *set.Spec.Replicas == replicas && replicas == 0 {
		return nil
	}
	return r.save(ctx, set, func(set *appsv1.ReplicaSet) { set.Spec.Replicas = &replicas })
}

func (r *deploymentSync) save(ctx context.Context, set *appsv1.ReplicaSet, change func(*appsv1.ReplicaSet)) error {
	changed := set.DeepCopy()
	changed.Annotations = labels.Merge(set.Annotations, r.sizeAnnotations())
	change(changed)
	if equality.Semantic.DeepEqual(set, changed) {
		return nil
	}
	saved, err := r.client.AppsV1().ReplicaSets(set.Namespace).Update(ctx, changed, metav1.UpdateOptions{})
	if err := r.recordWrite(set, saved, err); err != nil {
		return err
	}
	r.recordScaling(saved, *set.Spec.Replicas)
	*set = *saved
	return nil
}

func (r *deploymentSync) recordScaling(set *appsv1.ReplicaSet, from int32) {
	direction, to := "up", *set.Spec.Replicas
	if to < from {
		direction = "down"
	}
	if to != from {
		r.recorder.Eventf(r.deployment, v1.EventTypeNormal, "ScalingReplicaSet",
			"Scaled %s replica set %s from %d to %d", direction, set.Name, from, to)
	}
}

func (r *deploymentSync) trimHistory(ctx context.Context) error {
	excess := len(r.old) - int(*r.deployment.Spec.RevisionHistoryLimit)
	if excess <= 0 || !r.complete() {
		return nil
	}
	for _, set := range r.old[:min(excess, len(r.old))] {
		if set.DeletionTimestamp != nil || mayHavePods(set) {
			continue
		}
		err := r.client.AppsV1().ReplicaSets(set.Namespace).Delete(ctx, set.Name, withUIDPrecondition(set))
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

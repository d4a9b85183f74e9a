package apiserver

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// Deletion follows k8s.io/apiserver/pkg/registry/generic/registry/store.go and
// k8s.io/apiserver/pkg/registry/rest/delete.go.

func (c *call) delete() (runtime.Object, error) {
	if err := invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(&c.DeleteOptions)); err != nil {
		return nil, err
	}
	if err := c.kind.AdmitDelete(c.Name); err != nil {
		return nil, err
	}
	before := c.table.find(key(c.Namespace, c.Name))
	if before == nil {
		return nil, apierrors.NewNotFound(c.kind.GroupResource(), c.Name)
	}
	if err := c.checkPreconditions(before.object); err != nil {
		return nil, err
	}
	object := kinds.Copy(c.current(before))
	graceful := false
	if pod, ok := object.(*corev1.Pod); ok {
		var waiting bool
		graceful, waiting = startGracePeriod(pod, c.DeleteOptions.GracePeriodSeconds)
		if waiting {
			return pod, nil
		}
	}
	// Webhooks have seen an eviction as such.
	if c.Subresource == "" {
		if _, err := c.admit(nil, c.current(before)); err != nil {
			return nil, err
		}
	}
	if namespace, ok := object.(*corev1.Namespace); ok && kinds.HasSpecFinalizers(namespace) {
		kinds.TerminateNamespace(namespace)
		return c.save(before, namespace)
	}

	if c.kind.GroupVersionResource == kinds.Definitions && object.GetDeletionTimestamp() == nil {
		return c.save(before, kinds.EditedDefinition(object, terminateDefinition))
	}

	if c.table.resource.GroupVersionResource != kinds.Events {
		setPropagationFinalizers(object, c.DeleteOptions, c.kind.OrphanByDefault)
	}
	held := len(object.GetFinalizers()) > 0
	if held && !graceful {
		markAsDeleting(object)
	}
	if held || graceful {
		// Watchers see a pod get its deletionTimestamp even if the same request then removes it.
		saved, err := c.save(before, object)
		if err != nil || held || c.DryRun || *object.GetDeletionGracePeriodSeconds() > 0 {
			return saved, err
		}
		before = c.table.find(before.key)
	}

	last := c.remove(before)
	if c.kind.ReturnDeleted {
		return last, nil
	}
	return success(0, &metav1.StatusDetails{Name: c.Name, Group: c.kind.Group, Kind: c.kind.Resource, UID: last.GetUID()}), nil
}

func (c *call) checkPreconditions(object kinds.Object) error {
	wanted := c.DeleteOptions.Preconditions
	var err error
	switch {
	case wanted == nil:
		return nil
	case wanted.UID != nil && *wanted.UID != object.GetUID():
		err = fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s). "+
			"The object might have been deleted and then recreated", *wanted.UID, object.GetUID())
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != object.GetResourceVersion():
		err = fmt.Errorf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). "+
			"The object might have been modified", *wanted.ResourceVersion, object.GetResourceVersion())
	default:
		return nil
	}
	// The real server names the kind here, where it otherwise names the resource.
	return apierrors.NewConflict(schema.GroupResource{Group: c.kind.Group, Resource: c.kind.Kind}, c.Name, err)
}

// startGracePeriod starts or shortens a pod's grace period, and reports that as changed. It reports waiting if a grace
// period is running and stays as it is. If neither is true, the grace period is over.
func startGracePeriod(pod *corev1.Pod, requested *int64) (changed, waiting bool) {
	if requested != nil && *requested < 0 {
		requested = new(int64(1))
	}
	now := time.Now()
	if pod.DeletionTimestamp == nil {
		seconds := kinds.GracePeriod(pod, requested)
		pod.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Duration(seconds) * time.Second)))
		pod.DeletionGracePeriodSeconds = &seconds
		pod.Generation++
		return true, false
	}
	current := pod.DeletionGracePeriodSeconds
	if current == nil || *current == 0 {
		return false, false
	}
	if requested == nil || *requested >= *current {
		return false, true
	}
	seconds := *requested
	deadline := pod.DeletionTimestamp.Add(time.Duration(seconds-*current) * time.Second)
	if deadline.Before(now) {
		// The grace period stays above zero unless the request asked for zero, because zero removes the pod without
		// waiting for its kubelet.
		deadline, seconds = now, min(seconds, 1)
	}
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(deadline)), &seconds
	return true, false
}

func markAsDeleting(object kinds.Object) {
	now, since := metav1.Now(), object.GetDeletionTimestamp()
	if since == nil && object.GetGeneration() > 0 {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	if since == nil || since.After(now.Time) {
		object.SetDeletionTimestamp(&now)
	}
	object.SetDeletionGracePeriodSeconds(new(int64(0)))
}

// setPropagationFinalizers sets the finalizer that tells the garbage collector what to do with dependents. The policy
// comes from the request, or else from a finalizer that is already there, or else from the kind's default.
func setPropagationFinalizers(object kinds.Object, options metav1.DeleteOptions, orphanByDefault bool) {
	policyOf := map[string]metav1.DeletionPropagation{
		metav1.FinalizerOrphanDependents: metav1.DeletePropagationOrphan,
		metav1.FinalizerDeleteDependents: metav1.DeletePropagationForeground,
	}
	finalizers := object.GetFinalizers()
	orphan := options.OrphanDependents //nolint:staticcheck // Old clients still send it.
	policy := metav1.DeletePropagationBackground
	switch present := slices.IndexFunc(finalizers, func(name string) bool { return policyOf[name] != "" }); {
	case orphan != nil:
		if *orphan {
			policy = metav1.DeletePropagationOrphan
		}
	case options.PropagationPolicy != nil:
		policy = *options.PropagationPolicy
	case present >= 0:
		return
	case orphanByDefault:
		policy = metav1.DeletePropagationOrphan
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return policyOf[name] != "" && policyOf[name] != policy })
	for name, meaning := range policyOf {
		if meaning == policy && !slices.Contains(finalizers, name) {
			finalizers = append(finalizers, name)
		}
	}
	object.SetFinalizers(finalizers)
}

// deleteCollection returns the objects as they were before the deletion.
func (c *call) deleteCollection() (runtime.Object, error) {
	if c.kind.GroupVersionResource == kinds.Namespaces || c.kind.Namespaced && c.Namespace == "" {
		return nil, errMethodNotAllowed()
	}
	if err := invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(&c.DeleteOptions)); err != nil {
		return nil, err
	}
	objects, listMeta, err := c.page()
	if err != nil {
		return nil, err
	}
	c.warn(c.earlier.warnings...)
	c.earlier.deleted = slices.Clone(c.earlier.deleted)
	done := map[types.UID]bool{}
	for _, object := range c.earlier.deleted {
		done[object.GetUID()] = true
	}
	for _, object := range objects {
		if done[object.GetUID()] {
			continue
		}
		c.Name = object.GetName()
		if _, err := c.delete(); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		c.earlier.deleted, c.earlier.warnings = append(c.earlier.deleted, object), c.response.Warnings
	}
	return c.kind.NewList(c.earlier.deleted, listMeta)
}

package workloads

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// Upstream:
//   - pkg/controller/statefulset/stateful_set_control.go: getStatefulSetRevisions
//   - pkg/controller/statefulset/stateful_set_utils.go: getPatch, newRevision
//   - pkg/controller/history/controller_history.go: NewControllerRevision
//
// Differs on purpose: old revisions are never deleted, and hash collisions are not handled.

// revision is a pod template that a StatefulSet has or had. ControllerRevisions keep them,
// because pods below a partition are recreated from the old one.
type revision struct {
	name     string
	template *v1.PodTemplateSpec
}

// revisionData is a strategic merge patch, which kubectl rollout undo applies as it is.
type revisionData struct {
	Spec struct {
		Template struct {
			Patch string `json:"$patch"`
			v1.PodTemplateSpec
		} `json:"template"`
	} `json:"spec"`
}

func (r *statefulSetSync) loadRevisions(ctx context.Context) error {
	history, err := r.history.claimDependents(r.set, r.set.Spec.Selector, nil)
	if err != nil {
		return err
	}
	hash := r.templateHash(&r.set.Spec.Template)
	r.update = revision{r.set.Name + "-" + hash, &r.set.Spec.Template}
	r.current = r.update

	var stored *appsv1.ControllerRevision
	var newest int64
	for _, each := range history {
		newest = max(newest, each.Revision)
		if each.Name == r.update.name {
			stored = each
		}
	}
	if name := r.set.Status.CurrentRevision; name != "" && name != r.update.name {
		if err := r.loadCurrent(ctx, name); err != nil {
			return err
		}
	}

	revisions := r.client.AppsV1().ControllerRevisions(r.set.Namespace)
	switch {
	case stored == nil:
		var data revisionData
		data.Spec.Template.Patch, data.Spec.Template.PodTemplateSpec = "replace", r.set.Spec.Template
		raw, err := json.Marshal(data)
		if err != nil {
			return err
		}
		_, err = revisions.Create(ctx, &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{
				Name: r.update.name, OwnerReferences: r.statefulSets.controlledBy(r.set),
				Labels: labels.Merge(r.set.Spec.Template.Labels, labels.Set{"controller.kubernetes.io/hash": hash}),
			},
			Data: runtime.RawExtension{Raw: raw}, Revision: newest + 1,
		}, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
	case stored.Revision < newest:
		stored = stored.DeepCopy()
		stored.Revision = newest + 1
		_, err = revisions.Update(ctx, stored, metav1.UpdateOptions{})
	}
	return err
}

// loadCurrent leaves the update revision in place if the named one is gone.
func (r *statefulSetSync) loadCurrent(ctx context.Context, name string) error {
	stored, ok := r.revisions.cached(r.set.Namespace + "/" + name).(*appsv1.ControllerRevision)
	if !ok {
		var err error
		if stored, err = r.client.AppsV1().ControllerRevisions(r.set.Namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return ignoreNotFound(err)
		}
	}
	var data revisionData
	if err := json.Unmarshal(stored.Data.Raw, &data); err != nil {
		return fmt.Errorf("read ControllerRevision %s: %w", name, err)
	}
	r.current = revision{name, &data.Spec.Template.PodTemplateSpec}
	return nil
}

package apiserver

import (
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// The scale subresource follows k8s.io/kubernetes/pkg/registry/apps/statefulset/storage/storage.go and its counterparts
// for Deployments and ReplicaSets.

// scale serves the subresource that reads and sets a workload's number of replicas.
func (c *call) scale() (kinds.Object, error) {
	old, err := c.get()
	if err != nil {
		return nil, err
	}
	if c.Verb == Get {
		return scaleOf(old), nil
	}
	wanted, err := c.wantedScale(scaleOf(old))
	if err != nil {
		return nil, err
	}
	if problems := apivalidation.ValidateNonnegativeField(int64(wanted.Spec.Replicas),
		field.NewPath("spec", "replicas")); len(problems) > 0 {
		return nil, apierrors.NewInvalid(kinds.Scale.GroupVersionKind().GroupKind(), c.Name, problems)
	}
	if wanted.UID != "" && wanted.UID != old.GetUID() {
		return nil, c.preconditionFailed("UID", string(wanted.UID), string(old.GetUID()))
	}
	before, object := c.table.find(key(c.Namespace, c.Name)), kinds.Copy(old)
	replicas, _, _ := replicasOf(object)
	*replicas = wanted.Spec.Replicas
	object.SetResourceVersion(wanted.ResourceVersion)
	if object, err = c.trackUpdate(before, object); err != nil {
		return nil, err
	}
	c.Subresource = "" // From here on it is an update of the workload.
	if object, err = c.overwrite(before, object); err != nil {
		return nil, err
	}
	return scaleOf(object), nil
}

// wantedScale returns the Scale that the request asks for, by decoding its body or applying its patch.
func (c *call) wantedScale(current kinds.Object) (*autoscalingv1.Scale, error) {
	defer func(workload *kinds.Kind) { c.kind = workload }(c.kind)
	c.kind = kinds.Scale
	patch := map[types.PatchType]func(kinds.Object) (kinds.Object, error){
		types.JSONPatchType: c.jsonPatch, types.MergePatchType: c.mergePatch, types.StrategicMergePatchType: c.strategicPatch,
	}[c.PatchType]
	var wanted kinds.Object
	var err error
	switch {
	case c.Verb == Update:
		wanted, err = c.body()
	case patch == nil:
		err = genericFailure(http.StatusUnsupportedMediaType, "415: Unsupported Media Type")
	default:
		if wanted, err = patch(c.kind.WithTypeMeta(current)); err == nil {
			err = c.accept(wanted)
		}
	}
	if err != nil {
		return nil, err
	}
	return wanted.(*autoscalingv1.Scale), nil
}

func scaleOf(workload kinds.Object) *autoscalingv1.Scale {
	wanted, present, selector := replicasOf(workload)
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Name: workload.GetName(), Namespace: workload.GetNamespace(), UID: workload.GetUID(),
			ResourceVersion: workload.GetResourceVersion(), CreationTimestamp: workload.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: *wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: present, Selector: metav1.FormatLabelSelector(selector)},
	}
}

func replicasOf(workload kinds.Object) (wanted *int32, present int32, selector *metav1.LabelSelector) {
	switch workload := workload.(type) {
	case *appsv1.Deployment:
		return workload.Spec.Replicas, workload.Status.Replicas, workload.Spec.Selector
	case *appsv1.ReplicaSet:
		return workload.Spec.Replicas, workload.Status.Replicas, workload.Spec.Selector
	}
	set := workload.(*appsv1.StatefulSet)
	return set.Spec.Replicas, set.Status.Replicas, set.Spec.Selector
}

package workloads

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Upstream:
//   - pkg/controller/volume/ephemeral/controller.go: enqueuePod, onPVCDelete, syncHandler, handleVolume

const byEphemeralClaim = "ephemeral claim"

// ephemeralController creates a claim for each generic ephemeral volume. The pod owns the
// claim, so the garbage collector deletes it.
type ephemeralController struct {
	*shared
	recorder record.EventRecorder
}

func addEphemeralController(c *shared) {
	e := &ephemeralController{c, c.process.Recorder("ephemeral_volume")}
	l := c.newLoop(e.sync)
	utilruntime.Must(c.pods.informer.AddIndexers(cache.Indexers{byEphemeralClaim: ephemeralClaimKeys}))
	c.pods.onChange(func(old, pod metav1.Object) {
		if pod == nil {
			l.add(old)
		} else if old == nil && hasEphemeralVolume(pod.(*v1.Pod)) {
			l.add(pod)
		}
	})
	c.claims.onChange(func(old, claim metav1.Object) {
		if claim == nil {
			for _, pod := range c.pods.indexed(byEphemeralClaim, keyOf(old)) {
				l.add(pod)
			}
		}
	})
}

func hasEphemeralVolume(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return volume.Ephemeral != nil })
}

func ephemeralClaimKeys(object any) ([]string, error) {
	pod := object.(*v1.Pod)
	var keys []string
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			keys = append(keys, pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return keys, nil
}

func (e *ephemeralController) sync(ctx context.Context, key string) error {
	pod, ok := e.pods.cached(key).(*v1.Pod)
	if !ok || pod.DeletionTimestamp != nil {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil {
			continue
		}
		if err := e.ensureClaim(ctx, pod, &volume); err != nil {
			if !apierrors.IsAlreadyExists(err) {
				e.recorder.Eventf(pod, v1.EventTypeWarning, "FailedBinding", "ephemeral volume %s: %v", volume.Name, err)
			}
			return err
		}
	}
	return nil
}

func (e *ephemeralController) ensureClaim(ctx context.Context, pod *v1.Pod, volume *v1.Volume) error {
	name := ephemeral.VolumeClaimName(pod, volume)
	if claim, ok := e.claims.cached(pod.Namespace + "/" + name).(*v1.PersistentVolumeClaim); ok {
		return ephemeral.VolumeIsForPod(pod, claim)
	}
	template := volume.Ephemeral.VolumeClaimTemplate
	_, err := e.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Create(ctx, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: e.pods.controlledBy(pod),
		},
		Spec: template.Spec,
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create PVC %s: %w", name, err)
	}
	return nil
}

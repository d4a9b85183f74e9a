package scheduler

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/volumebinding/binder.go: BindPodVolumes, bindAPIUpdate, checkBindings
//
// Differs on purpose: upstream blocks a goroutine and polls every second. The model returns, and is called again at
// the first poll after something has changed.

// preBind reports whether all the pod's claims are bound. If they are not, and may yet be,
// it arranges to be called again.
func (s *scheduler) preBind(ctx context.Context, key string, b *binding) (bool, error) {
	if len(b.matches)+len(b.provisions) == 0 {
		return true, nil
	}
	if b.written.IsZero() {
		if err := s.bindAPIUpdate(ctx, b); err != nil {
			return false, err
		}
		b.written = time.Now()
		s.bindings.atNextPoll(key)
		return false, nil
	}

	bound, err := s.checkBindings(b)
	left := bindTimeout - time.Since(b.written)
	switch {
	case err != nil:
		return false, fmt.Errorf("binding volumes: %w", err)
	case bound:
		return true, nil
	case left <= 0:
		return false, fmt.Errorf("binding volumes: %w", context.DeadlineExceeded)
	}
	events := append(s.claimEvents(b.pod), nodeEvent(b.node), podEvent(objectKey(b.pod.Namespace, b.pod.Name)))
	for _, match := range b.matches {
		events = append(events, volumeEvent(match.volume.Name))
	}
	s.bindings.waiting.add(key, events)
	s.bindings.queue.AddAfter(key, left)
	return false, nil
}

// bindAPIUpdate writes the claimRefs and the selected-node annotations. The PV controller and the provisioner do the
// rest.
func (s *scheduler) bindAPIUpdate(ctx context.Context, b *binding) error {
	for i, match := range b.matches {
		saved, err := s.client.CoreV1().PersistentVolumes().Update(ctx, match.volume, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		b.matches[i].volume = saved
	}
	for i, claim := range b.provisions {
		saved, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		b.provisions[i] = saved
	}
	return nil
}

// checkBindings reads the informers, never the assumed objects. An error sends the pod back to the scheduling queue.
func (s *scheduler) checkBindings(b *binding) (bool, error) {
	node := s.nodeCache.info(b.node).node
	if node == nil {
		return false, fmt.Errorf("failed to get node %[1]q: node %[1]q not found", b.node)
	}
	if _, err := s.pods.Pods(b.pod.Namespace).Get(b.pod.Name); err != nil {
		return false, fmt.Errorf("pod does not exist any more: %w", err)
	}
	for _, match := range b.matches {
		if bound, err := s.checkMatch(match, node); !bound {
			return false, err
		}
	}
	for _, claim := range b.provisions {
		if bound, err := s.checkProvision(claim, node); !bound {
			return false, err
		}
	}
	return true, nil
}

func (s *scheduler) checkMatch(written match, node *v1.Node) (bool, error) {
	volume, err := s.volumes.Get(written.volume.Name)
	if err != nil {
		return false, fmt.Errorf("failed to check binding: could not find v1.PersistentVolume %q", written.volume.Name)
	}
	claim, err := s.cachedClaim(written.claim)
	if err != nil {
		return false, fmt.Errorf("failed to check binding: %w", err)
	}
	if older(volume, written.volume) {
		return false, nil
	}
	if err := checkNodeAffinity(volume, node); err != nil {
		return false, err
	}
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
		return false, fmt.Errorf("ClaimRef got reset for pv %q", volume.Name)
	}
	return fullyBound(claim), nil
}

func (s *scheduler) checkProvision(written *v1.PersistentVolumeClaim, node *v1.Node) (bool, error) {
	claim, err := s.cachedClaim(written)
	switch {
	case err != nil:
		return false, fmt.Errorf("failed to check provisioning pvc: %w", err)
	case older(claim, written):
		return false, nil
	case len(claim.Annotations) == 0:
		return false, fmt.Errorf("selectedNode annotation reset for PVC %q", claim.Name)
	case claim.Annotations[storagehelpers.AnnSelectedNode] != node.Name:
		// Removing the annotation is how a provisioner asks for another node.
		return false, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
	}
	// The claim's informer may show it bound before the volume's informer has the volume.
	volume, _ := s.volumes.Get(claim.Spec.VolumeName)
	if volume == nil {
		return false, nil
	}
	if err := checkNodeAffinity(volume, node); err != nil {
		return false, err
	}
	return fullyBound(claim), nil
}

func (s *scheduler) cachedClaim(claim *v1.PersistentVolumeClaim) (*v1.PersistentVolumeClaim, error) {
	current, err := s.claims.PersistentVolumeClaims(claim.Namespace).Get(claim.Name)
	if err != nil {
		return nil, fmt.Errorf("could not find v1.PersistentVolumeClaim %q", objectKey(claim.Namespace, claim.Name))
	}
	return current, nil
}

func checkNodeAffinity(volume *v1.PersistentVolume, node *v1.Node) error {
	if err := storagehelpers.CheckNodeAffinity(volume, node.Labels); err != nil {
		return fmt.Errorf("pv %q node affinity doesn't match node %q: %w", volume.Name, node.Name, err)
	}
	return nil
}

// older reports whether the informer has not received a write yet.
func older(cached, written metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), written.GetResourceVersion())
	return err == nil && order < 0
}

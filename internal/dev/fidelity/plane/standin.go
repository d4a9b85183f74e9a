package plane

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/driver"
)

// kubelet is a fake, because a real one needs a container runtime. It makes a kubelet's API writes, and mounts nothing.
type kubelet struct {
	name    string
	client  kubernetes.Interface
	nodes   corelisters.NodeLister
	pods    corelisters.PodLister
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
	drivers storagelisters.CSIDriverLister
}

// StartNodes registers nodes with the given drivers on them. Until the group stops, a fake kubelet for each renews its
// Lease, reports volumesInUse, starts a pod once its volumes are attached, finishes their expansion, and finishes the
// pod's deletion. It never calls a Node service for a volume.
func (g *Group) StartNodes(names []string, drivers ...driver.Driver) error {
	factory := informers.NewSharedInformerFactory(g.plane.Client, 0)
	core := factory.Core().V1()
	for _, name := range names {
		if err := g.register(name, drivers); err != nil {
			return fmt.Errorf("registering node %s: %w", name, err)
		}
		k := &kubelet{name, g.plane.Client, core.Nodes().Lister(), core.Pods().Lister(),
			core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister(), factory.Storage().V1().CSIDrivers().Lister()}
		g.RenewNodeLease(name)
		g.every(100*time.Millisecond, k.sync)
	}
	factory.Start(g.ctx.Done())
	return nil
}

func (g *Group) every(period time.Duration, work func(context.Context) error) {
	g.running.Go(func() {
		wait.UntilWithContext(g.ctx, func(ctx context.Context) {
			// Conflict and NotFound mean that an informer is behind. The next pass will see newer objects.
			if err := work(ctx); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				g.fail(fmt.Errorf("fake kubelet: %w", err))
			}
		}, period)
	})
}

// RenewNodeLease renews a node's Lease until the group stops, so that the node controller takes its kubelet for alive.
func (g *Group) RenewNodeLease(node string) {
	leases := g.plane.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	g.every(10*time.Second, func(ctx context.Context) error {
		spec := coordinationv1.LeaseSpec().WithHolderIdentity(node).WithLeaseDurationSeconds(40).WithRenewTime(metav1.NowMicro())
		lease := coordinationv1.Lease(node, corev1.NamespaceNodeLease).WithSpec(spec)
		_, err := leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "kubelet"})
		return err
	})
}

func (k *kubelet) sync(ctx context.Context) error {
	node, err := k.nodes.Get(k.name)
	if err != nil {
		return err
	}
	pods, err := k.pods.List(labels.Everything())
	if err != nil {
		return err
	}
	var inUse []corev1.UniqueVolumeName
	for _, pod := range pods {
		if pod.Spec.NodeName != k.name {
			continue
		}
		needed, bound := k.attachable(pod)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !ended {
			inUse = append(inUse, needed...)
		}
		switch {
		case pod.DeletionTimestamp != nil && !ended:
			err = k.setPhase(ctx, pod, corev1.PodSucceeded, corev1.ConditionFalse)
		case pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0:
			err = k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name,
				metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		case pod.Status.Phase == corev1.PodPending && bound && usable(node, needed):
			err = k.setPhase(ctx, pod, corev1.PodRunning, corev1.ConditionTrue)
		case pod.Status.Phase == corev1.PodRunning:
			err = k.expand(ctx, pod)
		}
		if err != nil {
			return err
		}
	}
	slices.Sort(inUse)
	inUse = slices.Compact(inUse)
	if slices.Equal(inUse, node.Status.VolumesInUse) {
		return nil
	}
	encoded, _ := json.Marshal(inUse) // Strings always encode.
	_, err = k.client.CoreV1().Nodes().PatchStatus(ctx, k.name, fmt.Appendf(nil, `{"status":{"volumesInUse":%s}}`, encoded))
	return err
}

// attachable names the volumes of a pod that need attaching, and reports whether all its claims are bound.
func (k *kubelet) attachable(pod *corev1.Pod) (names []corev1.UniqueVolumeName, bound bool) {
	bound = true
	for _, name := range claimNames(pod) {
		claim, err := k.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || claim.Status.Phase != corev1.ClaimBound {
			bound = false
			continue
		}
		volume, err := k.volumes.Get(claim.Spec.VolumeName)
		if err != nil {
			bound = false
		} else if csi := volume.Spec.CSI; csi != nil {
			if object, err := k.drivers.Get(csi.Driver); err != nil || *object.Spec.AttachRequired {
				names = append(names, corev1.UniqueVolumeName("kubernetes.io/csi/"+csi.Driver+"^"+csi.VolumeHandle))
			}
		}
	}
	return names, bound
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim != nil {
			names = append(names, source.PersistentVolumeClaim.ClaimName)
		} else if source.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &source))
		}
	}
	return names
}

func usable(node *corev1.Node, volumes []corev1.UniqueVolumeName) bool {
	for _, name := range volumes {
		attached := slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == name })
		if !attached || !slices.Contains(node.Status.VolumesInUse, name) {
			return false
		}
	}
	return true
}

func (k *kubelet) setPhase(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"phase":%q,"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		pod.ResourceVersion, phase, ready, time.Now().Format(time.RFC3339))
	_, err := k.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch,
		metav1.PatchOptions{}, "status")
	return err
}

package plane

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
)

// RenewNodeLease renews a node's Lease until the group stops, so that the node controller takes a node without a
// kubelet for alive.
func (g *Group) RenewNodeLease(node string) {
	leases := g.plane.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	renew := func(ctx context.Context) {
		spec := coordinationv1.LeaseSpec().WithHolderIdentity(node).WithLeaseDurationSeconds(40).WithRenewTime(metav1.NowMicro())
		lease := coordinationv1.Lease(node, corev1.NamespaceNodeLease).WithSpec(spec)
		if _, err := leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "kubelet"}); err != nil {
			g.fail(fmt.Errorf("renewing the Lease of %s: %w", node, err))
		}
	}
	g.running.Go(func() { wait.UntilWithContext(g.ctx, renew, 10*time.Second) })
}

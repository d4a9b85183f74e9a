// Package quota models the part of the resource quota controller that reports what claims use.
package quota

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/controllers/internal/changes"
	"github.com/csisim/csisim/internal/quota"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Upstream:
//   - pkg/controller/resourcequota/resource_quota_controller.go: syncResourceQuota, replenishQuota
//
// Differs on purpose: the status only informs, since the API server counts the stored claims itself. So it never refuses a
// claim because this controller lags.

// Needed reports whether a write gives the controller something to do.
func Needed(change trace.Change) bool {
	_, isQuota := change.After.(*v1.ResourceQuota)
	return isQuota
}

// Run is the main function of the controller's process. It returns when the process ends.
func Run(p *sim.Process) {
	informers := p.Informers(0)
	quotas, claims := informers.Core().V1().ResourceQuotas(), informers.Core().V1().PersistentVolumeClaims()
	queue := p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	enqueueNamespace := func(key string) {
		name, _ := cache.ParseObjectName(key) // An informer made the key.
		queue.Add(name.Namespace)
	}
	changes.Enqueue(quotas.Informer(), enqueueNamespace)
	changes.Enqueue(claims.Informer(), enqueueNamespace)
	if !informers.Sync() {
		return
	}
	p.Work(queue, 1, func(ctx context.Context, namespace string) error {
		// A lister never fails.
		all, _ := quotas.Lister().ResourceQuotas(namespace).List(labels.Everything())
		counted, _ := claims.Lister().PersistentVolumeClaims(namespace).List(labels.Everything())
		for _, each := range all {
			status := v1.ResourceQuotaStatus{Hard: each.Spec.Hard, Used: quota.Used(each, counted)}
			if equality.Semantic.DeepEqual(status, each.Status) {
				continue
			}
			each = each.DeepCopy()
			each.Status = status
			if _, err := p.Client().CoreV1().ResourceQuotas(namespace).UpdateStatus(ctx, each, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
	<-p.Context().Done()
}

package kinds

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/coordination/lease/strategy.go and
// k8s.io/kubernetes/pkg/apis/coordination/validation/validation.go.

var leaseRules = rules[*coordinationv1.Lease]{
	Traits:         Traits{ConditionalUpdate: true, CreateOnUpdate: true, anyFinalizer: true, recheck: []check{metadataChange}},
	prepareCreate:  func(_ Cluster, lease *coordinationv1.Lease) { dropCoordinatedElection(lease) },
	validate:       validateLease,
	prepareUpdate:  func(_ Cluster, lease, _ *coordinationv1.Lease) { dropCoordinatedElection(lease) },
	validateUpdate: func(_ Cluster, lease, _ *coordinationv1.Lease) field.ErrorList { return validateLease(lease) },
}

// dropCoordinatedElection clears the fields of the feature gate CoordinatedLeaderElection, which is off.
func dropCoordinatedElection(lease *coordinationv1.Lease) {
	lease.Spec.Strategy, lease.Spec.PreferredHolder = nil, nil
}

func validateLease(lease *coordinationv1.Lease) field.ErrorList {
	var p problems
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil && *seconds <= 0 {
		p.invalid(specPath.Child("leaseDurationSeconds"), *seconds, "must be greater than 0")
	}
	if transitions := lease.Spec.LeaseTransitions; transitions != nil {
		p.notNegative(specPath.Child("leaseTransitions"), int64(*transitions))
	}
	return p.list
}

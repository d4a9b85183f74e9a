package provisioner

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

// Upstream:
//   - external-provisioner/pkg/controller/topology.go: GenerateVolumeNodeAffinity
//
// Differs on purpose: the expressions of a new volume's node affinity are sorted by key. Upstream leaves them in map
// order, which would make runs differ.

// upstreamProvisioner has every optional interface that the library looks for and upstream implements.
type upstreamProvisioner interface {
	library.BlockProvisioner
	library.Qualifier
}

// sortedAffinity wraps upstream's provisioner to sort them.
type sortedAffinity struct{ upstreamProvisioner }

func (s sortedAffinity) Provision(
	ctx context.Context, options library.ProvisionOptions,
) (*corev1.PersistentVolume, library.ProvisioningState, error) {
	volume, state, err := s.upstreamProvisioner.Provision(ctx, options)
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return volume, state, err
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		slices.SortFunc(term.MatchExpressions, func(a, b corev1.NodeSelectorRequirement) int { return cmp.Compare(a.Key, b.Key) })
	}
	return volume, state, err
}

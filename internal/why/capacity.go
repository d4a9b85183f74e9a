package why

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func largestVolume(capacity *storagev1.CSIStorageCapacity) *resource.Quantity {
	return new(cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity, &resource.Quantity{}).DeepCopy())
}

// insufficientCapacity describes the published capacities that are too small for an unbound claim.
func (e *Explainer) insufficientCapacity(claim *corev1.PersistentVolumeClaim) []fact {
	class := e.classOf(claim)
	if class == nil || claim.Spec.VolumeName != "" {
		return nil
	}
	if driver := get[*storagev1.CSIDriver](e, "", class.Provisioner); driver == nil ||
		!ptr.Deref(driver.Spec.StorageCapacity, false) {
		return nil
	}
	wanted := claim.Spec.Resources.Requests.Storage()
	head := factf("%s needs a node with room for %s of %s", e.refs[claim], wanted, e.refs[class])
	act := e.sidecarAction(class, class.Provisioner, names.Provisioner, "publish a CSIStorageCapacity for the class")
	act.calls = func(step *trace.Step) bool { return step.Verb == "GetCapacity" }
	act.idleReason = "it does so only with --enable-capacity, and for nodes that have the driver"

	capacities := all(e, func(capacity *storagev1.CSIStorageCapacity) bool { return capacity.StorageClassName == class.Name })
	if len(capacities) == 0 {
		return []fact{head.because(e.awaits(act))}
	}
	capacities = slices.DeleteFunc(capacities, func(capacity *storagev1.CSIStorageCapacity) bool {
		return largestVolume(capacity).Cmp(*wanted) >= 0
	})
	if len(capacities) == 0 {
		return nil
	}
	head = head.because(explainEach(capacities, func(capacity *storagev1.CSIStorageCapacity) fact {
		return factf("%s has room for %s, on nodes with %s", e.refs[capacity], largestVolume(capacity), labelsOf(capacity))
	})...)
	if e.isStopped(act.process) || e.lastErrorCode(act) != "" {
		head = head.because(factf("those figures may be out of date").because(e.obstacles(act)...))
	}
	return []fact{head}
}

func labelsOf(capacity *storagev1.CSIStorageCapacity) string {
	if topology := capacity.NodeTopology; topology != nil && len(topology.MatchLabels)+len(topology.MatchExpressions) == 0 {
		return "any labels"
	}
	return metav1.FormatLabelSelector(capacity.NodeTopology)
}

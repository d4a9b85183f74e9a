package campaign

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

func TestAbstractStates(t *testing.T) {
	create := func(name string, phase corev1.PersistentVolumeClaimPhase, finalizers ...string) trace.Step {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}}
		claim.Status.Phase = phase
		return trace.Step{Kind: trace.APIRequest, Process: "user", Changes: []trace.Change{{Object: trace.Ref{Kind: "pvc", Name: name}, After: claim}}}
	}
	hear := func(process string) trace.Step {
		return trace.Step{Kind: trace.Watch, Process: process, Object: trace.Ref{Kind: "pvc"}, Cause: 1}
	}
	call := func(effects ...trace.Effect) trace.Step {
		return trace.Step{Kind: trace.CSIRequest, Process: "provisioner", Effects: effects}
	}
	last := func(steps ...trace.Step) uint64 {
		for i := range steps {
			steps[i].N = i + 1
		}
		all := states(steps)
		return all[len(all)-1]
	}
	claim := create("a", "Pending")
	plain := last(claim, hear("provisioner"), call())
	assert.Equal(t, plain, last(create("b", "Pending"), hear("provisioner"), call()), "another name")
	assert.Equal(t, plain, last(claim, hear("provisioner"), call(), hear("binder")), "another's stale cache")
	assert.NotEqual(t, plain, last(claim, call(), hear("provisioner")), "its own stale cache")
	assert.NotEqual(t, plain, last(create("a", "Bound"), call()), "a phase")
	assert.NotEqual(t, plain, last(create("a", "Pending", "protection"), call()), "a finalizer")

	created, deleted := trace.Effect{Op: trace.Created, Volume: "v"}, trace.Effect{Op: trace.Deleted, Volume: "v"}
	assert.NotEqual(t, plain, last(claim, call(created)), "a volume")
	assert.Equal(t, plain, last(claim, call(created), call(deleted)), "a volume that is gone")
}

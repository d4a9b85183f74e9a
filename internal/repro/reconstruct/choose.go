package reconstruct

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// isLogged reports whether a step belongs to a sidecar whose log is being followed.
func (rp *replayer) isLogged(step *trace.Step) bool {
	_, logged := rp.levels[step.Process]
	return logged
}

// ownerOf guesses which sync made a sidecar's new request. It goes by the messages that were just logged, and by the
// key of the step that was just taken.
func (rp *replayer) ownerOf(step *trace.Step, simulated []message, taken *syncKey) syncKey {
	own := rp.keyOf(step.Object)
	fits := func(l syncKey) bool {
		copies := l.kind == names.PVC && l.volume != nil && l.volume.original == own.volume
		return l.sidecar == step.Process && (own.volume == nil || l.volume == own.volume || copies)
	}
	if step.Verb == "list" || step.Verb == "open-watch" || step.Object.Name == "" {
		return syncKey{}
	}
	if step.Cause > 0 && taken != nil && fits(*taken) {
		return *taken
	}
	for _, m := range slices.Backward(simulated) {
		if fits(m.key) && m.Text != ignored && (own.kind != names.VA || m.key.node == own.node) {
			return m.key
		}
	}
	if taken != nil && fits(*taken) {
		return *taken
	}
	// Any other request about a PVC comes from the cloning protection controller, which has no flow messages.
	if own.volume == nil || own.kind == names.PVC {
		return syncKey{}
	}
	own.sidecar = step.Process
	return own
}

func (rp *replayer) firstFree(wanted func(*trace.Step) bool) *trace.Step {
	for _, step := range rp.World.Free() {
		if wanted(step) {
			return step
		}
	}
	return nil
}

// chooseStep returns the step that is most likely to lead to a message, or nil. Only with anyStep does it return one
// that may make a sidecar log out of order.
func (rp *replayer) chooseStep(m *message, anyStep bool) *trace.Step {
	if step := rp.silentStep(); step != nil {
		return step
	}
	own := rp.firstFree(func(step *trace.Step) bool { return rp.owners[step] == m.key })
	if own != nil && !rp.watchGoesFirst(m, own) {
		return own
	}
	for _, step := range []*trace.Step{rp.triggeringEvent(m), own, rp.unloggedStep(m)} {
		if step != nil {
			return step
		}
	}
	// A request logs nothing until its reply.
	return rp.firstFree(func(step *trace.Step) bool {
		about := rp.owners[step].volume
		if step.Kind == trace.Watch {
			about = rp.keyOf(step.Object).volume
		}
		return rp.isLogged(step) && about == m.key.volume && (anyStep || step.Kind == trace.APIRequest)
	})
}

// watchGoesFirst reports whether watch events must be delivered before the next step of the sync that is under way.
func (rp *replayer) watchGoesFirst(m *message, own *trace.Step) bool {
	if m.Text != "Marked as attached" || own.Kind != trace.APIReply {
		return m.Text == ignored
	}
	// If the next sync finds the volume attached, its cache must have seen this write. Otherwise it would attach
	// again.
	rest := rp.syncRest(rp.at)
	after := rest[len(rest)-1] + 1
	next := slices.IndexFunc(rp.messages[after:], func(later message) bool {
		return later.key == m.key && later.is(attaching|attached|detaching)
	})
	return next >= 0 && rp.messages[after+next].is(attached)
}

// silentStep returns a sidecar's step that leads to no flow message, and so can be taken at any time.
func (rp *replayer) silentStep() *trace.Step {
	return rp.firstFree(func(step *trace.Step) bool {
		if !rp.isLogged(step) || rp.isHeldBack(target{step.Process, step.Object.Kind}) {
			return false
		} else if step.Kind != trace.Watch {
			return rp.owners[step] == syncKey{}
		}
		var after trace.Change
		if step.Cause > 0 {
			changes := rp.World.Trace()[step.Cause-1].Changes
			if at := slices.IndexFunc(changes, func(change trace.Change) bool {
				return change.Object == step.Object
			}); at >= 0 {
				after = changes[at]
			}
		}
		switch object := after.After.(type) {
		case *corev1.PersistentVolume:
			return step.Process == attacher && object.DeletionTimestamp == nil
		case *corev1.PersistentVolumeClaim:
			return object.Spec.VolumeName != "" || len(object.Annotations) == 0
		}
		return step.Object.Kind != names.PV && (step.Object.Kind != names.VA || step.Process == provisioner)
	})
}

// triggeringEvent returns the watch event that would start a message's sync, or an event that is ahead of it in the
// same watch.
func (rp *replayer) triggeringEvent(m *message) *trace.Step {
	return rp.firstFree(func(step *trace.Step) bool {
		if step.Kind != trace.Watch || step.Process != m.Sidecar {
			return false
		}
		for object, written := range rp.lastWrite {
			// When a VolumeAttachment is deleted, the attacher syncs its PV.
			ended := m.Sidecar == attacher && m.Kind == names.PV && object.kind == names.VA && rp.refs[object] == trace.Ref{}
			if object.kind == step.Object.Kind && object.volume == m.key.volume && written >= step.Cause &&
				(ended || object.kind == m.Kind && object.node == m.key.node) {
				return true
			}
		}
		return false
	})
}

// unloggedStep returns the oldest step of a process whose log is not being followed. Steps about other volumes than
// that of m come last.
func (rp *replayer) unloggedStep(m *message) *trace.Step {
	outside := func(step *trace.Step) bool {
		return !rp.isLogged(step) && !rp.isHeldBack(target{process: step.Process})
	}
	if step := rp.firstFree(func(step *trace.Step) bool {
		about := rp.keyOf(step.Object).volume
		return outside(step) && (m == nil || about == nil || about == m.key.volume)
	}); step != nil {
		return step
	}
	return rp.firstFree(outside)
}

// isHeldBack reports whether a stall or a perturbation holds back some steps at this point of the log.
func (rp *replayer) isHeldBack(steps target) bool {
	return slices.ContainsFunc(rp.stalls, func(s stall) bool {
		return steps == target{process: s.process} && s.from <= rp.at && rp.at <= s.to
	}) ||
		slices.ContainsFunc(rp.perturbations, func(p perturbation) bool {
			return p.kind == holdBack && p.target == steps && p.from <= rp.at && rp.at <= p.at
		})
}

package reconstruct

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

// speaks reports whether a step is one of a sidecar whose log is being followed.
func (d *director) speaks(step *trace.Step) bool {
	_, logged := d.levels[step.Process]
	return logged
}

// ownerOf tells on whose behalf a sidecar has just made a call.
func (d *director) ownerOf(step *trace.Step, said []message, taken *lane) lane {
	own := d.laneOf(step.Object)
	fits := func(l lane) bool {
		copies := l.kind == "pvc" && l.volume != nil && l.volume.original == own.volume
		return l.sidecar == step.Process && (own.volume == nil || l.volume == own.volume || copies)
	}
	if step.Verb == "list" || step.Verb == "open-watch" || step.Object.Name == "" {
		return lane{}
	}
	if step.Cause > 0 && taken != nil && fits(*taken) {
		return *taken
	}
	for _, m := range slices.Backward(said) {
		if fits(m.lane) && m.Text != ignored && (own.kind != "va" || m.lane.node == own.node) {
			return m.lane
		}
	}
	if taken != nil && fits(*taken) {
		return *taken
	}
	// What is left of claims is the cloning protection, which has no flow messages.
	if own.volume == nil || own.kind == "pvc" {
		return lane{}
	}
	own.sidecar = step.Process
	return own
}

func (d *director) first(wanted func(*trace.Step) bool) *trace.Step {
	for _, step := range d.World.Free() {
		if wanted(step) {
			return step
		}
	}
	return nil
}

// next chooses the step that is most likely to lead to a message. Only when desperate does it
// take one that may make a sidecar speak out of turn.
func (d *director) next(m *message, desperate bool) *trace.Step {
	if step := d.silent(); step != nil {
		return step
	}
	own := d.first(func(step *trace.Step) bool { return d.owners[step] == m.lane })
	if own != nil && !d.hearsFirst(m, own) {
		return own
	}
	for _, step := range []*trace.Step{d.news(m), own, d.elsewhere(m)} {
		if step != nil {
			return step
		}
	}
	// A request logs nothing until its reply.
	return d.first(func(step *trace.Step) bool {
		about := d.owners[step].volume
		if step.Kind == trace.Watch {
			about = d.laneOf(step.Object).volume
		}
		return d.speaks(step) && about == m.lane.volume && (desperate || step.Kind == trace.APIRequest)
	})
}

// hearsFirst reports whether watch events must overtake a step of the sync that is under way.
func (d *director) hearsFirst(m *message, own *trace.Step) bool {
	if m.Text != "Marked as attached" || own.Kind != trace.APIReply {
		return m.Text == ignored
	}
	// Otherwise the next sync would attach again.
	rest := d.syncRest(d.at)
	after := rest[len(rest)-1] + 1
	next := slices.IndexFunc(d.messages[after:], func(later message) bool { return later.lane == m.lane && later.is(attaching|attached|detaching) })
	return next >= 0 && d.messages[after+next].is(attached)
}

// silent is a sidecar's step that leads to no flow message, and so can be taken at any time.
func (d *director) silent() *trace.Step {
	return d.first(func(step *trace.Step) bool {
		if !d.speaks(step) || d.lagging(step.Process+" "+step.Object.Kind) {
			return false
		} else if step.Kind != trace.Watch {
			return d.owners[step] == lane{}
		}
		var after trace.Change
		if step.Cause > 0 {
			changes := d.World.Trace()[step.Cause-1].Changes
			if at := slices.IndexFunc(changes, func(change trace.Change) bool { return change.Object == step.Object }); at >= 0 {
				after = changes[at]
			}
		}
		switch object := after.After.(type) {
		case *corev1.PersistentVolume:
			return step.Process == attacher && object.DeletionTimestamp == nil
		case *corev1.PersistentVolumeClaim:
			return object.Spec.VolumeName != "" || len(object.Annotations) == 0
		}
		return step.Object.Kind != "pv" && (step.Object.Kind != "va" || step.Process == provisioner)
	})
}

// news is the watch event that would start a message's sync, or one that is ahead of that in its watch.
func (d *director) news(m *message) *trace.Step {
	return d.first(func(step *trace.Step) bool {
		if step.Kind != trace.Watch || step.Process != m.Sidecar {
			return false
		}
		for object, written := range d.written {
			// The end of an attachment makes the attacher look at its volume.
			ended := m.Sidecar == attacher && m.Kind == "pv" && object.kind == "va" && d.refs[object] == trace.Ref{}
			if object.kind == step.Object.Kind && object.volume == m.lane.volume && written >= step.Cause &&
				(ended || object.kind == m.Kind && object.node == m.lane.node) {
				return true
			}
		}
		return false
	})
}

// elsewhere is the oldest step of the rest of the cluster. Those about other volumes than a message's come last.
func (d *director) elsewhere(m *message) *trace.Step {
	outside := func(step *trace.Step) bool { return !d.speaks(step) && !d.lagging(step.Process) }
	if step := d.first(func(step *trace.Step) bool {
		about := d.laneOf(step.Object).volume
		return outside(step) && (m == nil || about == nil || about == m.lane.volume)
	}); step != nil {
		return step
	}
	return d.first(outside)
}

// lagging reports whether a process, or one watch of a sidecar, is being kept back.
func (d *director) lagging(name string) bool {
	return slices.ContainsFunc(d.lags, func(l lag) bool { return l.process == name && l.from <= d.at && d.at <= l.to }) ||
		slices.ContainsFunc(d.nudges, func(n nudge) bool { return n.move == holdBack && n.name == name && n.from <= d.at && d.at <= n.at })
}

package perturb

import (
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// event is a step of a finished run, with its place in the run's causal order.
type event struct {
	*trace.Step
	// Name is zero for a step that no order can move, such as the passing of a deadline.
	Name
	// class is equal for steps that play the same part, whatever their object, node or replica.
	class uint64
	// role is a hash of the role of its process.
	role uint64
	// tested is true if the code under test takes part, and byController if its process is a user's controller.
	tested, byController bool
	byKubernetes         bool
	// phase is the class of the user's latest action. The same step can mean much else after another.
	phase uint64
	// These are the numbers of the steps without which this one would not have come about, or zero: the step during
	// which it began to wait, the one that it answers or reports, and the one that created its object.
	trigger, cause, creation int
	// write is true for an API request that may change something, and for its reply.
	write bool
	// routine is true for a write of a user's controller that is not worth an early fault.
	routine bool
	// startsRequest is true if the event made its process send a request, and startsCall if that was for a volume.
	startsRequest, startsCall bool
	// inManager is true for a controller of kube-controller-manager. Of the deliveries of one watch event to those, the
	// first stands for all, and the others have it as their first.
	inManager bool
	first     *event
	// volume is the id of the volume that a call or a pause point is about, even where the step has only its name.
	volume string
	// afterRest is true if the user waited for the cluster to come to rest before this step, so that no hold reaches it.
	afterRest bool
}

// history has the events of a run up to the end of its scenario. Step N is at index N-1.
type history []event

func historyOf(r *record.Run, namer *Namer) history {
	h := make(history, r.End)
	volumeIDs := map[string]string{}
	for i := range h {
		step := &r.Trace[i]
		isAPI := step.Kind == trace.APIRequest || step.Kind == trace.APIReply
		h[i] = event{Step: step, cause: step.Cause, write: isAPI && names.IsWrite(step.Verb)}
		for _, effect := range step.Effects {
			if effect.Name != "" && effect.Snapshot == "" {
				volumeIDs[effect.Name] = effect.Volume
			}
		}
	}
	for _, wait := range r.Waits {
		if n := wait.Step.N; n > 0 && n <= len(h) {
			h[n-1].Name, h[n-1].trigger = namer.Step(wait.Step), wait.From+1
		}
	}
	// The user's actions follow one another, and each follows the step that ended the wait before it.
	previous := 0
	for i, turn := range r.Turns {
		waited := i == 0 || turn.Since > r.Turns[i-1].To
		for n := turn.From + 1; n <= min(turn.To, len(h)); n++ {
			h[n-1].cause = previous
			if waited {
				h[n-1].trigger, h[n-1].afterRest = turn.Since, turn.Since == turn.From
			}
			previous = n
		}
	}
	created := map[trace.Ref]int{}
	var phase uint64
	var latest *event
	for i := range h {
		e := &h[i]
		// A second creation, or the user's action, is tried whether or not the object exists.
		if e.ID != 0 && e.Verb != "create" {
			e.creation = created[e.Object]
		}
		for _, change := range e.Changes {
			if change.Before == nil {
				created[change.Object] = e.N
			}
		}
		role := names.RoleOf(e.Process)
		e.role, e.byKubernetes = hashWords(string(role)), role.IsKubernetes()
		e.class = hash(0, string(e.Kind), string(role), e.Verb, e.Object.Kind)
		if e.Process == string(names.User) && e.Kind == trace.APIRequest {
			phase = combine(e.class, namer.number(e.Object))
		}
		e.phase, e.inManager = phase, role.IsControllerManager()
		if e.Kind == trace.Watch && e.inManager {
			if latest != nil && SameEvent(latest.Step, e.Step) {
				e.first = latest
			} else {
				latest = e
			}
		}
		if e.ID != 0 && e.isRequest() {
			trigger := &h[e.trigger-1]
			trigger.startsRequest, trigger.startsCall = true, trigger.startsCall || e.isCall()
			if trigger.first != nil {
				trigger.first.startsRequest = true
			}
		}
		if e.isCall() {
			e.volume = e.Object.Name
			if id, named := volumeIDs[e.volume]; named {
				e.volume = id
			}
			// A repeated call is the first half of many races, and so is a class of its own.
			if e.Repeat {
				e.class++
			}
		}
	}
	return h
}

// isCall reports whether the event is part of a CSI call about a volume or a snapshot.
func (e *event) isCall() bool {
	return e.Kind == trace.Pause || (e.Kind == trace.CSIRequest || e.Kind == trace.CSIReply) && e.Object.Name != ""
}

// isDelivery reports whether the event brings something to its process.
func (e *event) isDelivery() bool {
	return e.Kind == trace.Watch || e.Kind == trace.APIReply || e.Kind == trace.CSIReply
}

func (e *event) isRequest() bool { return e.Kind == trace.APIRequest || e.Kind == trace.CSIRequest }

// reachesBackend reports whether a driver's backend can act during the event.
func (e *event) reachesBackend() bool { return e.isCall() && e.Kind != trace.CSIReply }

// SameEvent reports whether two steps bring one watch event to controllers of kube-controller-manager. In Kubernetes
// that is a single delivery, because they share their informers.
func SameEvent(a, b *trace.Step) bool {
	return a.Kind == trace.Watch && b.Kind == trace.Watch && a.Cause == b.Cause && a.Object == b.Object &&
		names.RoleOf(a.Process).IsControllerManager() && names.RoleOf(b.Process).IsControllerManager()
}

// sharesCaches reports whether the processes of two events read the same informers.
func sharesCaches(a, b *event) bool { return a.Process == b.Process || a.inManager && b.inManager }

// conflicts reports whether it can matter that a goes before b.
func conflicts(a, b *event) bool {
	switch {
	case a.Kind != trace.Watch && b.Kind == trace.Watch:
		// The event arrives while a worker is busy, which may make it go over its object again.
		return a.Process == b.Process
	case a.isDelivery():
		// Without a, the process decides on older knowledge, or hears of the object's versions in another order.
		sameMemory := a.Process == b.Process || a.Kind == trace.Watch && sharesCaches(a, b)
		return sameMemory && (b.isRequest() || b.isDelivery() && a.Object == b.Object)
	case a.reachesBackend():
		// Calls for different volumes can compete too, for a lock or for a node's last slot.
		return b.reachesBackend()
	case a.Kind == trace.APIRequest && b.Kind == trace.APIRequest:
		overlap := a.Object == b.Object || a.Object.Kind == b.Object.Kind && (a.Object.Name == "" || b.Object.Name == "")
		return overlap && (a.write || b.write)
	}
	return false
}

// overtakers calls visit for each later event that could still be taken while a is held. It also says whether time
// passes before that event.
func (h history) overtakers(a *event, visit func(b *event, timePasses bool)) {
	blocked := make([]bool, len(h)+1)
	blocked[a.N] = true
	timePasses := false
	for i := a.N; i < len(h) && !h[i].afterRest; i++ {
		b := &h[i]
		timePasses = timePasses || b.Kind == trace.Time
		sameWatch := a.Kind == trace.Watch && b.Kind == trace.Watch && sharesCaches(a, b) && a.Object.Kind == b.Object.Kind
		blocked[b.N] = sameWatch || blocked[b.trigger] || blocked[b.cause] || blocked[b.creation]
		if !blocked[b.N] {
			visit(b, timePasses)
		}
	}
}

// signature is equal for runs that make the same requests in the same order, with the same outcomes and faults, each
// after its process has heard the same. It has no object's name and no time.
func (h history) signature(namer *Namer) (sum uint64) {
	heard := map[string]uint64{}
	for i := range h {
		e := &h[i]
		if e.Setup || e.Kind == trace.Note {
			continue
		}
		code := ""
		if e.Failure != nil {
			code = e.Failure.Code
		}
		what := hash(combine(e.class, namer.number(e.Object)), e.Process, code)
		if e.isDelivery() && !e.Fault {
			heard[e.Process] += what
		} else {
			sum = combine(combine(sum, what), heard[e.Process])
		}
	}
	return sum
}

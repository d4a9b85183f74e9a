package why

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/messages"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

func (e *Explainer) usersControllers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.state.Running)), func(process string) bool {
		return !names.IsUsersController(process)
	})
}

// work is what one of the user's controllers has done for a custom resource.
type work struct {
	process string
	// concerns reports whether a request or a watch event is about the resource.
	concerns func(*trace.Step) bool
	// writes are its attempts to write, oldest first.
	writes []*trace.Step
	// readsKind says that it has asked for objects of the resource's kind.
	readsKind bool
	// lastError is the latest error that it logged about the resource and that is not routine, during step errorStep.
	lastError *trace.LogLine
	errorStep int
}

// controllersOf says what the controllers of a custom resource last did for it, and what keeps them from doing more.
// Of a settled resource it tells only what is wrong now.
func (e *Explainer) controllersOf(object metav1.Object, settled bool) (facts []fact) {
	if e.state.Dump != nil || e.state.Running == nil {
		return e.unknownController(object, settled)
	}
	var everyone []work
	for _, process := range e.usersControllers() {
		everyone = append(everyone, e.workOf(process, object))
	}
	touched := slices.ContainsFunc(everyone, func(w work) bool { return len(w.writes) > 0 })
	watched := slices.ContainsFunc(everyone, func(w work) bool { return w.readsKind })
	for _, w := range everyone {
		// A controller that has asked for nothing may be a standby, or may have died before it could ask.
		if len(w.writes) > 0 || w.readsKind || !watched && !touched || e.awaitedLease(w.process) != nil && !settled {
			facts = slices.Concat(facts, e.history(w, settled), e.hindrances(w))
		}
	}
	switch {
	case touched:
		return facts
	case len(everyone) == 0:
		facts = []fact{factf("this cluster has no controller for custom resources; a Go test can add one")}
	case !watched:
		facts = slices.Insert(facts, 0, factf("none has listed or watched any %s", e.refs[object].Kind))
	}
	return []fact{factf("no controller has ever touched it").because(facts...)}
}

func (e *Explainer) unknownController(object metav1.Object, settled bool) []fact {
	switch custom := asCustom(object); {
	case custom != nil && !hasStatus(custom) && len(e.dependents(object)) == 0 && len(object.GetFinalizers()) == 0:
		return []fact{factf("nothing shows that a controller has ever touched it: see whether one is running, and read its log")}
	case settled || len(e.unsettledDependents(object)) > 0:
		return nil
	}
	return []fact{factf("nothing that it owns is known to be waiting: see whether its controller is running, and read its log")}
}

func (e *Explainer) workOf(process string, object metav1.Object) work {
	ref, since := e.refs[object], e.createdAt(object)
	family := map[trace.Ref]bool{ref: true}
	for _, dependent := range e.descendants(object, func(metav1.Object) bool { return true }) {
		family[e.refs[dependent]] = true
	}
	// Operators name what they create after its owner. Without a reconcile, nothing else ties a refused creation to it.
	mention := regexp.MustCompile(`(^|[^a-z0-9])` + regexp.QuoteMeta(ref.Name) + `($|[^a-z0-9])`)
	w := work{process: process, concerns: func(step *trace.Step) bool {
		if reconciled, _, _ := strings.Cut(step.Reconcile, " #"); reconciled != "" {
			// A controller that was built without a kind reconciles a "request".
			request := trace.Ref{Kind: "request", Namespace: ref.Namespace, Name: ref.Name}
			return reconciled == ref.String() || reconciled == request.String() || family[step.Object]
		}
		return family[step.Object] || step.Object.Kind != ref.Kind && step.Object.Kind != names.Lease &&
			step.Object.Namespace == ref.Namespace && mention.MatchString(step.Object.Name) && !e.exists(step.Object)
	}}
	for _, step := range e.steps[process] {
		if step.Kind == trace.APIRequest {
			w.readsKind = w.readsKind || step.Object.Kind == ref.Kind && isRead(step)
			if step.N > since && !isRead(step) && w.concerns(step) {
				w.writes = append(w.writes, step)
			}
		}
	}
	for i := len(e.state.Trace) - 1; i >= 0 && i+1 >= since; i-- {
		for _, line := range slices.Backward(e.state.Trace[i].Logs) {
			if line.Error && line.Process == process && !routineError.MatchString(line.Text) && e.isAbout(line, ref, mention) {
				w.lastError, w.errorStep = &line, i+1
				return w
			}
		}
	}
	return w
}

func (e *Explainer) exists(ref trace.Ref) bool {
	return slices.ContainsFunc(e.state.Objects, func(o Object) bool { return o.Ref == ref })
}

func isRead(step *trace.Step) bool {
	return strings.HasPrefix(step.Verb, "get") || step.Verb == "list" || step.Verb == "open-watch"
}

// reconciledObject matches the keys that controller-runtime adds to each line of a reconcile.
var reconciledObject = regexp.MustCompile(`(?: controllerKind="(\w+)".*)? namespace="([^"]*)" name="([^"]*)"`)

// isAbout reports whether an error may concern an object: it names the object, or there is no other of its kind.
func (e *Explainer) isAbout(line trace.LogLine, ref trace.Ref, mention *regexp.Regexp) bool {
	if keys := reconciledObject.FindStringSubmatch(line.Text); keys != nil {
		kind, _, _ := strings.Cut(ref.Kind, ".")
		return (keys[1] == "" || strings.EqualFold(keys[1], kind)) && keys[2] == ref.Namespace && keys[3] == ref.Name
	}
	return mention.MatchString(line.Text) ||
		!slices.ContainsFunc(e.state.Objects, func(o Object) bool { return o.Ref.Kind == ref.Kind && o.Ref != ref })
}

// history gives a controller's last write, the write that is failing and its last error, in the order in which they
// happened.
func (e *Explainer) history(w work, settled bool) (facts []fact) {
	byStep := map[int][]fact{}
	succeeded := 0
	for _, write := range slices.Backward(w.writes) {
		if len(write.Changes) > 0 {
			succeeded = write.N
			if !settled {
				byStep[write.N] = []fact{factf("%s last wrote for it at %s: %s %s%s",
					w.process, formatTime(write.Time), write.Verb, write.Object, inReconcile(write))}
			}
			break
		}
	}
	failed, failure := e.latestFailedWrite(w)
	if failed != nil && (!settled || failed.N > succeeded) {
		byStep[failed.N] = append(byStep[failed.N], factf("%s tried to %s %s at %s%s, which %s",
			w.process, failed.Verb, failed.Object, formatTime(failed.Time), inReconcile(failed), failure))
	}
	if w.lastError != nil {
		message, err := tracedata.MessageAndError(*w.lastError)
		text := strings.TrimSuffix(message+": "+err, ": ")
		repeatsFailure := failed != nil && failed.Failure != nil && err == failed.Failure.Message
		if !repeatsFailure && (!settled || w.errorStep >= succeeded) {
			byStep[w.errorStep] = append(byStep[w.errorStep],
				factf("%s logged its last error at %s: %s", w.process, formatTime(w.lastError.Time), text))
		}
	}
	for _, step := range slices.Sorted(maps.Keys(byStep)) {
		facts = append(facts, byStep[step]...)
	}
	return facts
}

// routineError matches the refusals that a stale cache causes. If they keep coming, latestFailedWrite tells of them.
var routineError = regexp.MustCompile(messages.Conflict + `|\\" already exists"`)

func inReconcile(step *trace.Step) string {
	if step.Reconcile == "" {
		return ""
	}
	return fmt.Sprintf(" (reconcile %s)", step.Reconcile)
}

// latestFailedWrite returns the latest write that failed and has not been repeated with success, and how it failed.
// It passes over the refusals that a stale cache causes, unless they keep coming.
func (e *Explainer) latestFailedWrite(w work) (*trace.Step, string) {
	const routineRefusals = 2
	type operation struct {
		verb   string
		object trace.Ref
	}
	replies := map[int]*trace.Step{}
	for _, step := range e.steps[w.process] {
		if step.Kind == trace.APIReply {
			replies[step.Cause] = step
		}
	}
	seen := map[operation]bool{}
	for _, write := range slices.Backward(w.writes) {
		reply, attempt := replies[write.N], operation{write.Verb, write.Object}
		if reply == nil || seen[attempt] {
			continue
		}
		seen[attempt] = true
		if reply.Failure == nil {
			continue
		}
		act := action{objects: []trace.Ref{write.Object}}
		count, _ := failuresInARow(e.steps[w.process], write, trace.APIReply, act)
		if count > routineRefusals || e.injected(reply) || !isRoutine(reply.Failure) {
			return write, e.failures(e.steps[w.process], write, trace.APIReply, act)
		}
	}
	return nil, ""
}

// hindrances says what keeps a controller from working now.
func (e *Explainer) hindrances(w work) []fact {
	if e.isStopped(w.process) {
		return []fact{e.stopped(w.process)}
	}
	if lease := e.awaitedLease(w.process); lease != nil {
		return []fact{factf("%s is not the leader", w.process).because(*lease)}
	}
	facts := e.frozenPart(w.process)
	if next := cmp.Or(e.waiting(w.process, true, w.concerns), e.waiting(w.process, false, w.concerns)); next != nil {
		return append(facts, waits(next))
	}
	// A step about another object may block a worker or a watch, but that is not certain, so it is only mentioned.
	if other := e.waiting(w.process, true, nil); other != nil {
		facts = append(facts, factf("meanwhile %s", waits(other).text))
	}
	return facts
}

package trace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// noticeable is the delay from which a wait is part of the story.
const noticeable = time.Second

// plot decides which lines a story has.
type plot struct {
	verbose bool
	out     func(line)
	retries retries

	// told counts the lines so far, and notes those that released something.
	told, notes int
	now         time.Duration
	// requests holds, by step number, those that still lack a reply or a handler's answer.
	requests map[int]*request
	// running is a CSI call whose line waits for its outcome, or for its reply.
	running *request
	objects map[Ref]runtime.Object
	// writes holds what each write did, for a verbose story's watch events.
	writes map[write][]string
	// reporting holds the driver processes whose backend is known to report effects.
	reporting map[string]bool
	// failures holds each process's last error, which its next Event tends to repeat.
	failures map[string]string
	events   map[Ref]map[Event]bool
}

type write struct {
	step   int
	object Ref
}

// request is an API or CSI request on its way.
type request struct {
	step *Step
	// told and notes are the plot's counts just after the request's last line.
	told, notes int
	// answered is set, with answeredAt and failure, once the server or the driver has answered.
	answered, replied bool
	answeredAt        time.Duration
	failure           *Failure
	shown             bool
	effects           []Effect
	// outcome is the result of a call that is answered but still held back.
	outcome []string
}

func newPlot(verbose bool, out func(line)) *plot {
	return &plot{
		verbose: verbose, out: out,
		requests: map[int]*request{}, objects: map[Ref]runtime.Object{}, writes: map[write][]string{},
		reporting: map[string]bool{}, failures: map[string]string{}, events: map[Ref]map[Event]bool{},
	}
}

func (p *plot) add(s *Step) {
	if !s.Setup || p.verbose {
		p.step(s)
		p.backend(s)
		for _, event := range s.Events {
			p.event(s, event)
		}
	}
	for _, change := range s.Changes {
		p.objects[change.Object] = change.After
		if change.After == nil {
			delete(p.objects, change.Object)
			delete(p.events, change.Object)
		}
	}
	p.now = s.Time
}

func (p *plot) step(s *Step) {
	switch s.Kind {
	case APIRequest:
		p.apiRequest(s)
	case CSIRequest:
		p.csiRequest(s)
	case APIReply, CSIReply:
		p.reply(s)
	case Note:
		p.note(s)
	case Watch:
		if p.verbose || s.troubled() {
			l := s.line()
			l.result = append(l.result, p.writes[write{s.Cause, s.Object}]...)
			p.say(l)
		}
	case Pause:
		if p.verbose || s.troubled() {
			p.say(s.line())
		}
	case Time:
		if p.verbose && s.Time-p.now >= time.Millisecond {
			p.say(line{step: s.N, time: s.Time, what: span(s.Time-p.now) + " pass"})
		}
	case Crash:
		p.say(s.line())
		for number, r := range p.requests {
			if r.step.Process == s.Process {
				r.replied = true
				if r.answered {
					delete(p.requests, number)
				}
			}
		}
	default:
		p.say(s.line())
	}
}

func (p *plot) note(s *Step) {
	if s.Verb == "release" {
		p.notes++
	}
	if s.Verb != "comment" {
		p.say(s.line())
	} else if strings.TrimSpace(s.Detail) != "" {
		p.say(line{step: s.N, time: s.Time, paragraph: s.Detail})
	}
}

func (p *plot) apiRequest(s *Step) {
	r := &request{step: s, answered: true, answeredAt: s.Time, failure: s.Failure}
	p.requests[s.N] = r
	l := s.line()
	switch {
	case s.Failure != nil:
		// After a conflict the difference would be the other writer's, seen backwards.
		if stored := p.objects[s.Object]; s.Attempted != nil && stored != nil && s.Failure.Code != "Conflict" {
			l.result = append(attempt(stored, s.Attempted), l.result...)
		}
		p.fail(l, s, s.Failure)
	case renewsLease(s) && !p.verbose:
		p.retries.forget(s.Process, s.action())
		return
	case repeatsError(s):
		p.echo(l)
	case len(s.Changes) > 0 || s.Fault || p.verbose:
		p.succeed(l, s)
	default:
		return
	}
	r.shown, r.told, r.notes = true, p.told, p.notes
	if p.verbose {
		for _, change := range s.Changes {
			p.writes[write{s.N, change.Object}] = describeChange(change, s.Verb)
		}
	}
}

// reply tells a reply only if the caller hears something other than the answer that the
// story has given, or hears it late enough to matter.
func (p *plot) reply(s *Step) {
	r := p.requests[s.Cause]
	if r == nil {
		if p.verbose || s.troubled() {
			p.say(s.line())
		}
		return
	}
	r.replied = true
	if r.answered {
		delete(p.requests, s.Cause)
	}
	l := s.line()
	overtaken := r.shown && p.told > r.told
	if p.running == r && r.answered {
		if s.Failure != nil && p.retries.knows(l, s.action()) {
			p.running = nil
		} else {
			p.flush()
		}
	}
	if s.Kind == CSIReply && s.Failure == nil {
		p.retries.forget(s.Process, s.action())
	}
	switch delay := s.Time - r.answeredAt; {
	case s.Failure != nil && p.running == r:
		p.running = nil
		l = r.step.line()
		l.result = append(describeEffects(r.effects, r.step), "no answer after "+span(s.Time-r.step.Time), s.Failure.describe(s.Fault))
		r.shown, r.effects = true, nil
		p.fail(l, s, s.Failure)
	case s.Failure != nil && (r.failure == nil || r.failure.Code != s.Failure.Code):
		p.fail(l, s, s.Failure)
	case s.Fault && !r.step.Fault:
		p.say(l)
	case overtaken && p.verbose:
		p.say(l)
	case overtaken && r.answered && (delay >= noticeable || p.notes > r.notes):
		l.result = []string{"hears the reply only now"}
		if delay >= noticeable {
			l.result = []string{"hears the reply " + span(delay) + " late"}
		}
		p.say(l)
	}
}

// routineEvents are the Normal Events whose message says only what the lines around them do.
var routineEvents = []string{
	"ExternalProvisioning", "Provisioning", "ProvisioningSucceeded", "WaitForFirstConsumer",
	"Scheduled", "SuccessfulAttachVolume",
	"ExternalExpanding", "Resizing", "FileSystemResizeRequired", "VolumeResizeSuccessful", "FileSystemResizeSuccessful",
	"VolumeModify", "VolumeModifySuccessful", "CreatingSnapshot", "SnapshotCreated", "SnapshotReady",
}

func (p *plot) event(s *Step, event Event) {
	l := line{step: s.N, time: s.Time, who: event.Process, what: "event on " + event.Object.String()}
	message, failure := plainError(event.Message), p.failures[event.Process]
	told := p.events[event.Object]
	if told == nil {
		told = map[Event]bool{}
		p.events[event.Object] = told
	}
	switch {
	case p.verbose:
		l.result = []string{event.String()}
		if told[event] {
			l.result = []string{join(" ", event.Type, event.Reason), "again"}
		}
		told[event] = true
		p.say(l)
	case event.Type == "Warning":
		if failure != "" && strings.Contains(event.Message, failure) {
			message = ""
		}
		l.result = []string{join(": ", "Warning "+event.Reason, message)}
		p.echo(l)
	case !told[event]:
		told[event] = true
		if slices.Contains(routineEvents, event.Reason) {
			message = ""
		}
		l.result = []string{join(": ", event.Reason, message)}
		p.say(l)
	}
}

// say tells a line, after whatever was held back.
func (p *plot) say(l line) {
	p.flush()
	p.emit(l)
}

func (p *plot) emit(l line) {
	p.told++
	p.out(l)
}

func (p *plot) succeed(l line, s *Step) {
	p.say(l)
	p.retries.forget(s.Process, s.action())
}

// fail tells the failure of a request, or counts it if it has been told.
func (p *plot) fail(l line, request *Step, failure *Failure) {
	p.failures[request.Process] = failure.Message
	if p.verbose || !p.retries.count(l, request.action(), cmp.Or(failure.Code, "failed")) {
		p.say(l)
	}
}

// echo tells a line that reports a failure rather than being one: a Warning, or an error
// saved in a status.
func (p *plot) echo(l line) {
	if p.verbose || !p.retries.count(l, "", "") {
		p.say(l)
	}
}

func (p *plot) flush() {
	lines := p.retries.drain()
	r := p.running
	if r != nil {
		l := r.step.line()
		l.result = append(describeEffects(r.effects, r.step), "in progress …")
		if r.answered {
			l.result = r.outcome
		}
		lines = append(lines, l)
		slices.SortStableFunc(lines, func(a, b line) int { return a.step - b.step })
	}
	for _, l := range lines {
		p.emit(l)
	}
	if r != nil {
		p.running, r.shown, r.effects = nil, true, nil
		r.told, r.notes = p.told, p.notes
	}
}

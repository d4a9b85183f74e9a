package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// maxSettleTime is the most virtual time that one Settle lets pass.
	maxSettleTime = 30 * time.Minute
	// retryWindow is how long retries may bring nothing new before Settle stops waiting for them.
	retryWindow = 15 * time.Second
)

// progress distinguishes new steps from retries that end the same way as before.
type progress struct {
	// seen counts the steps by signature. It is nil, and nothing is tracked, until the first reset.
	seen map[signature]int
	// last is the time of the latest new step.
	last time.Duration
	// count is the number of new steps, and fired holds that number as of each timer's latest firing.
	count int
	fired map[timerID]int
}

// signature is equal for a step and for a retry of it that has the same outcome.
type signature struct {
	kind          trace.Kind
	process, verb string
	object        trace.Ref
	failure       trace.Failure
}

func (p *progress) reset() {
	*p = progress{seen: map[signature]int{}, last: now(), count: 1, fired: map[timerID]int{}}
}

func (p *progress) mark() {
	p.last = now()
	p.count++
}

func (p *progress) noteFiring(id timerID) {
	if p.seen != nil {
		p.fired[id] = p.count
	}
}

// retried reports whether a timer has fired since the latest new step.
func (p *progress) retried(id timerID) bool { return p.fired[id] == p.count }

func (p *progress) observe(step *trace.Step, byUserController bool) {
	if p.seen == nil {
		return
	}
	if len(step.Effects) > 0 {
		p.mark()
	}
	if step.Kind == trace.Watch || step.Kind == trace.Time || step.Kind == trace.Note {
		return
	}
	// A user's controller may move an object through several states on a timer, so its repeated writes count as
	// progress. Renewing a Lease does not.
	repeatable := byUserController && len(step.Changes) > 0 && step.Object.Kind != names.Lease
	key := signatureOf(step)
	p.seen[key]++
	if p.seen[key] == 1 || repeatable && p.seen[key] <= maxRepeatedWrites {
		p.mark()
	}
}

func signatureOf(step *trace.Step) signature {
	key := signature{kind: step.Kind, process: step.Process, verb: step.Verb, object: step.Object}
	if step.Failure != nil {
		key.failure = *step.Failure
	}
	return key
}

// Advance takes steps and moves the clock until d has passed.
func (w *World) Advance(d time.Duration) { w.Until(d, func() bool { return false }) }

// Until takes steps and moves the clock until done is true, for at most limit. It asks
// before every step, and reports whether done came true.
func (w *World) Until(limit time.Duration, done func() bool) bool {
	end := after(limit)
	for !done() {
		if now() >= end {
			return false
		}
		if took := w.Step(); !took {
			w.passTime(end)
		}
	}
	return true
}

// Settle runs until only held steps, resyncs and retries that fail the same way remain, and
// describes those retries. It moves the clock no further than known timers need, by at most
// 30 minutes, and never to the deadline of a held call.
func (w *World) Settle() (retrying []string) {
	w.refuseTask()
	w.progress.reset()
	from, bound := len(w.trace), now()+maxSettleTime
	for now() < bound {
		if took := w.Step(); took {
			continue
		}
		next, settled := w.nextWorkOrSettled(&w.progress, bound)
		if settled {
			break
		}
		w.passTime(next)
	}
	return w.stillFailing(w.trace[from:])
}

// nextWorkOrSettled is for a world with no free step. It says whether the world has settled, and if not, when it next
// has work.
func (w *World) nextWorkOrSettled(p *progress, bound time.Duration) (next time.Duration, settled bool) {
	limit := min(bound, w.heldDeadline()-time.Second)
	next, ok := w.nextWork(p, limit)
	return next, !ok || next > limit || limit <= now()
}

func (w *World) markProgress() {
	w.progress.mark()
	w.searchProgress.mark()
}

// heldDeadline is when the first held call would time out.
func (w *World) heldDeadline() time.Duration {
	first := time.Duration(1<<63 - 1)
	for _, s := range w.waiting {
		if len(s.heldBy) > 0 && s.caller != nil && s.caller.deadline > 0 {
			first = min(first, s.caller.deadline)
		}
	}
	return first
}

// nextWork is the time to which the clock must move for work that is worth waiting for.
func (w *World) nextWork(p *progress, limit time.Duration) (at time.Duration, ok bool) {
	// A busy goroutine interrupts the wait when it finishes or blocks on a step, so the clock may run to the limit.
	if slices.ContainsFunc(w.incarnations, (*Process).working) {
		return limit, true
	}
	for _, t := range w.timers.heap {
		futile := t.at > p.last+retryWindow && p.retried(t.id)
		if t.live() && !t.background && !futile && (!ok || t.at < at) {
			at, ok = t.at, true
		}
	}
	if until := min(w.userControllersBusyUntil(p), limit); until > now() && (!ok || until < at) {
		return until, true
	}
	return at, ok
}

// stillFailing describes the calls whose latest answer is an error that they have had before.
func (w *World) stillFailing(steps trace.Trace) []string {
	// Without a timer nothing will try again.
	if !w.hasRetries() {
		return nil
	}
	var lines []string
	answered := map[signature]bool{}
	for i := range slices.Backward(steps) {
		step := &steps[i]
		call := signature{process: step.Process, verb: step.Verb, object: step.Object}
		if step.Kind != trace.APIReply && step.Kind != trace.CSIReply || answered[call] {
			continue
		}
		answered[call] = true
		if step.Failure == nil {
			continue
		}
		// NotFound is a normal answer to a get, and not a failure that is being retried.
		notFound := step.Verb == "get" && step.Failure.Code == "NotFound"
		if count := w.progress.seen[signatureOf(step)]; count > 1 && !notFound {
			lines = append(lines, fmt.Sprintf("%s %s %s (%s, %d times)",
				step.Process, step.Verb, step.Object, step.Failure.Code, count))
		}
	}
	slices.Sort(lines)
	return lines
}

func (w *World) hasRetries() bool {
	return slices.ContainsFunc(w.incarnations, (*Process).mayRetry) ||
		slices.ContainsFunc(w.timers.heap, func(t *timer) bool { return t.live() && !t.background })
}

// passTime moves the clock to end, or to the first moment at which something happens.
func (w *World) passTime(end time.Duration) {
	w.refuseTask()
	before := w.activity
	for before == w.activity && now() < end {
		w.checkSyncLimit()
		until := w.nextPoll(end)
		if t := w.timers.next(); t != nil {
			until = min(until, t.at)
		}
		alarm := time.NewTimer(until - now())
		select {
		case <-alarm.C:
		case <-w.inbox.wake:
			alarm.Stop()
		}
		w.quiesce()
		w.pollBackends()
	}
	if before != w.activity || len(w.unrecorded.Logs) > 0 || w.droppedLogs.Load() {
		w.checkStepLimit()
		w.record(&trace.Step{Kind: trace.Time, Time: now()})
	}
}

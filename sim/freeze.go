package sim

import "github.com/csisim/csisim/sim/trace"

// freezeState holds the timers that fell due while a process was frozen, and a channel that is closed when it thaws.
type freezeState struct {
	over   chan struct{}
	timers []*timer
}

// Freeze stops a process as SIGSTOP would: until Thaw it receives nothing, sends nothing and notices no deadline. It
// reports false if the process is not running or is already frozen in any way.
func (w *World) Freeze(name string) bool {
	p := w.unfrozen(name)
	if p == nil {
		return false
	}
	w.take(&trace.Step{Kind: trace.Freeze, Process: name, Verb: "freeze", Fault: true}, func() {
		p.freeze.Store(&freezeState{over: make(chan struct{})})
		w.notifyPeers(name)
	})
	return true
}

// Thaw lets a frozen or partly frozen process go on, and reports whether there was one.
func (w *World) Thaw(name string) bool {
	if w.PartlyFrozen(name) {
		w.thawPart(w.alive(name))
		return true
	}
	if !w.Frozen(name) {
		return false
	}
	p := w.alive(name)
	w.take(&trace.Step{Kind: trace.Thaw, Process: name, Verb: "thaw"}, func() {
		was := p.freeze.Swap(nil)
		w.notifyPeers(name)
		w.admitTimers(was.timers)
		close(was.over)
	})
	return true
}

// Frozen reports whether a process is alive and frozen as a whole.
func (w *World) Frozen(name string) bool {
	p := w.alive(name)
	return p != nil && p.frozen()
}

// Active reports whether a process, this one or another, is alive and not frozen.
func (p *Process) Active(name string) bool {
	peer := p.world.alive(name)
	return peer != nil && !peer.frozen()
}

func (p *Process) frozen() bool { return p.freeze.Load() != nil && !p.dead.Load() }

// awaitThaw keeps a goroutine from acting on a deadline that passed while its process was frozen.
func (p *Process) awaitThaw() {
	if freeze := p.freeze.Load(); freeze != nil {
		select {
		case <-freeze.over:
		case <-p.ctx.Done():
		}
	}
}

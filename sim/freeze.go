package sim

import "github.com/csisim/csisim/sim/trace"

// frost is what a frozen process has put off.
type frost struct {
	over   chan struct{}
	timers []*timer
}

// Freeze stops a process as SIGSTOP would: it hears nothing and sends nothing, and notices no
// deadline, until Thaw. It reports false unless the process was running freely.
func (w *World) Freeze(name string) bool {
	p := w.alive(name)
	if p == nil || p.frozen() {
		return false
	}
	w.take(&trace.Step{Kind: trace.Freeze, Process: name, Verb: "freeze", Fault: true}, func() {
		p.frost.Store(&frost{over: make(chan struct{})})
		w.announce(name)
	})
	return true
}

// Thaw lets a frozen process go on, and reports whether there was one.
func (w *World) Thaw(name string) bool {
	if !w.Frozen(name) {
		return false
	}
	p := w.alive(name)
	w.take(&trace.Step{Kind: trace.Thaw, Process: name, Verb: "thaw"}, func() {
		was := p.frost.Swap(nil)
		w.announce(name)
		w.admitTimers(was.timers)
		close(was.over)
	})
	return true
}

// Frozen reports whether a process is alive and frozen.
func (w *World) Frozen(name string) bool {
	p := w.alive(name)
	return p != nil && p.frozen()
}

// Active reports whether a process, this one or another, is alive and not frozen.
func (p *Process) Active(name string) bool {
	peer := p.world.alive(name)
	return peer != nil && !peer.frozen()
}

func (p *Process) frozen() bool { return p.frost.Load() != nil && !p.dead.Load() }

// awaitThaw keeps a goroutine from acting on a deadline that passed while its process was frozen.
func (p *Process) awaitThaw() {
	if frost := p.frost.Load(); frost != nil {
		select {
		case <-frost.over:
		case <-p.ctx.Done():
		}
	}
}

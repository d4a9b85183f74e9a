package sim

import (
	"slices"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// Rule is a hold or a fault that a scenario has set.
type Rule struct {
	Selector tracedata.Selector
	// Skip lets that many matching steps pass first.
	Skip int
	// Times limits how many steps the rule applies to. Zero is no limit.
	Times int
	// Failure is the error of a fault. A rule without one is a hold.
	Failure *trace.Failure

	seen, fired int
}

// Fired counts the steps that the rule has applied to.
func (r *Rule) Fired() int { return r.fired }

// offer counts a step towards Skip and Times if it matches, and reports whether the rule applies to it.
func (r *Rule) offer(s *waitingStep) (fired bool) {
	if s.urgent || r.Times > 0 && r.fired >= r.Times || !r.Selector.Matches(&s.step) {
		return false
	}
	r.seen++
	if r.seen <= r.Skip {
		return false
	}
	r.fired++
	return true
}

func (r *Rule) hold(s *waitingStep) {
	if fired := r.offer(s); fired {
		s.heldBy = append(s.heldBy, r)
	}
}

// AddRule puts a rule in force, also for the steps that are already waiting. A fault on a request fails it before it
// has any effect. A fault on a reply fails the call after it has had its effect.
func (w *World) AddRule(rule *Rule) {
	w.rules = append(w.rules, rule)
	if rule.Failure != nil {
		return
	}
	for _, s := range w.waiting {
		rule.hold(s)
	}
}

// Rules lists the holds and faults that are in force, in the order in which they were added.
func (w *World) Rules() []*Rule { return slices.Clone(w.rules) }

// Hold keeps back every step that the selector picks.
func (w *World) Hold(selector tracedata.Selector) { w.AddRule(&Rule{Selector: selector}) }

// Release ends the holds and faults with exactly this selector, and reports whether there
// were any.
func (w *World) Release(selector tracedata.Selector) bool {
	return w.RemoveRules(func(r *Rule) bool { return r.Selector == selector })
}

// ReleaseAll ends every hold and fault, and reports whether there were any.
func (w *World) ReleaseAll() bool { return w.RemoveRules(func(*Rule) bool { return true }) }

// RemoveRules ends some holds and faults, and reports whether there were any.
func (w *World) RemoveRules(which func(*Rule) bool) bool {
	before := len(w.rules)
	w.rules = slices.DeleteFunc(w.rules, which)
	for _, s := range w.waiting {
		s.heldBy = slices.DeleteFunc(s.heldBy, which)
	}
	return len(w.rules) < before
}

func (w *World) applyHolds(s *waitingStep) {
	for _, rule := range w.rules {
		if rule.Failure == nil {
			rule.hold(s)
		}
	}
}

func (w *World) faultFor(s *waitingStep) *trace.Failure {
	var fault *trace.Failure
	for _, rule := range w.rules {
		if rule.Failure == nil || !rule.Selector.Matches(&s.step) || !canFail(&s.step, rule.Failure.Code) {
			continue
		}
		// Every matching rule counts the step, though only the first one's error is used.
		if fired := rule.offer(s); fired && fault == nil {
			fault = rule.Failure
			if rule.Times > 0 {
				// The fault will run out, so retries are worth waiting for.
				w.markProgress()
			}
		}
	}
	return fault
}

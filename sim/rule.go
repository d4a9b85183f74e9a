package sim

import (
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// Rule is a hold or a fault that a scenario has set.
type Rule struct {
	Selector trace.Selector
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

func (r *Rule) applies(s *waiting) bool {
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

// AddRule puts a rule in force, for the steps that are already waiting too. A fault on a
// request stops it before its effect; a fault on a reply comes after.
func (w *World) AddRule(rule *Rule) {
	w.rules = append(w.rules, rule)
	if rule.Failure != nil {
		return
	}
	for _, s := range w.waiting {
		if rule.applies(s) {
			s.heldBy = append(s.heldBy, rule)
		}
	}
}

// Rules lists the holds and faults that are in force, in the order in which they were added.
func (w *World) Rules() []*Rule { return slices.Clone(w.rules) }

// Hold keeps back every step that the selector picks.
func (w *World) Hold(selector trace.Selector) { w.AddRule(&Rule{Selector: selector}) }

// Release ends the holds and faults with exactly this selector, and reports whether there
// were any.
func (w *World) Release(selector trace.Selector) bool {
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

func (w *World) applyHolds(s *waiting) {
	for _, rule := range w.rules {
		if rule.Failure == nil && rule.applies(s) {
			s.heldBy = append(s.heldBy, rule)
		}
	}
}

func (w *World) faultFor(s *waiting) *trace.Failure {
	var fault *trace.Failure
	for _, rule := range w.rules {
		if rule.Failure != nil && rule.Selector.Matches(&s.step) && canFail(&s.step, rule.Failure.Code) && rule.applies(s) && fault == nil {
			fault = rule.Failure
			if rule.Times > 0 {
				// The fault will run out, so retries are worth waiting for.
				w.markProgress()
			}
		}
	}
	return fault
}

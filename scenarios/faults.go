package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// placedRule remembers where a hold or fault was set, to blame that line if it never fires.
type placedRule struct {
	*sim.Rule
	place string
	// followed marks the rules of a scenario that is being explored, which its schedule leaves alone.
	followed bool
}

// RuleOption narrows a hold or a fault.
type RuleOption func(*sim.Rule)

// Skip lets the first n matching steps pass.
func Skip(n int) RuleOption { return func(r *sim.Rule) { r.Skip = n } }

// Times applies to n steps. Zero is all of them, until Release.
func Times(n int) RuleOption { return func(r *sim.Rule) { r.Times = n } }

// Message sets the text of a fault's error.
func Message(text string) RuleOption {
	return func(r *sim.Rule) {
		if r.Failure != nil {
			r.Failure.Message = text
		}
	}
}

// Hold keeps back every step that the selector picks, until Release. Holding a watch event
// holds the later ones of that watch too. A hold that never catches a step is an error.
func (c *Cluster) Hold(step string, options ...RuleOption) {
	c.impose("hold", &sim.Rule{Selector: c.selector(step)}, options)
}

// Fail makes the next step that the selector picks fail: a request before its effect, a
// reply after it. The code is a gRPC code for a CSI call, a reason such as "Timeout" for an
// API call, and "Closed" or "Expired" for a watch; empty picks the usual one. A fault that
// never fires is an error.
func (c *Cluster) Fail(step, code string, options ...RuleOption) {
	selector := c.selector(step)
	var valid []string
	for _, kind := range kindsOfVerb(selector.Verb) {
		valid = append(valid, sim.FaultCodes(kind)...)
	}
	if code != "" && !slices.Contains(valid, code) {
		c.misspeltf("%s cannot fail with %q%s; the codes are %s", selector.Verb, code, suggest.DidYouMean(code, valid), strings.Join(valid, ", "))
	}
	c.impose("fail", &sim.Rule{Selector: selector, Times: 1, Failure: &trace.Failure{Code: code}}, options)
}

func (c *Cluster) impose(verb string, rule *sim.Rule, options []RuleOption) {
	for _, option := range options {
		option(rule)
	}
	if rule.Skip < 0 || rule.Times < 0 {
		c.rejectf("a %s cannot count a negative number of steps", verb)
	}
	c.rules = append(c.rules, placedRule{rule, c.place(), c.follower.Running()})
	text := rule.Selector.String()
	if rule.Failure != nil && rule.Failure.Code != "" {
		text += " --code " + rule.Failure.Code
	}
	if usual := map[string]int{"hold": 0, "fail": 1}[verb]; rule.Times != usual {
		text += fmt.Sprintf(" --times %d", rule.Times)
	}
	if rule.Skip > 0 {
		text += fmt.Sprintf(" --skip %d", rule.Skip)
	}
	c.world.Note(verb, text)
	c.world.AddRule(rule)
}

// Release ends the holds and faults that were set with this selector, or with "" all of them.
func (c *Cluster) Release(step string) {
	if step == "" {
		if !c.up().RemoveRules(c.ownRule()) && c.recorded == "" {
			c.rejectf("there is no hold or fault to release")
		}
		c.world.Note("release", "everything")
		return
	}
	selector := c.selector(step)
	own := c.ownRule()
	if !c.world.RemoveRules(func(r *sim.Rule) bool { return r.Selector == selector && own(r) }) {
		var set []string
		for _, rule := range c.rules {
			if rule.Selector != selector {
				set = append(set, rule.Selector.String())
			}
		}
		c.rejectf("no hold or fault on %q is in force%s", selector, suggest.DidYouMean(selector.String(), set))
	}
	c.world.Note("release", selector.String())
}

// ownRule tells the caller's rules from those of the scenario or the schedule that it shares the run with.
func (c *Cluster) ownRule() func(*sim.Rule) bool {
	following := c.follower.Running()
	return func(rule *sim.Rule) bool {
		return following == slices.ContainsFunc(c.rules, func(r placedRule) bool { return r.Rule == rule && r.followed })
	}
}

// checkRulesFired keeps a scenario from passing without the situation that it is about.
func (c *Cluster) checkRulesFired() {
	for _, rule := range c.rules {
		if rule.Fired() > 0 || rule.followed || len(c.result.Failures) > 0 {
			continue
		}
		what := "hold"
		if rule.Failure != nil {
			what = "fault"
		}
		var seen []string
		for _, step := range c.world.Trace() {
			taken := trace.Selector{Process: step.Process, Verb: step.Verb, Object: trace.Ref{Kind: step.Object.Kind}, Reply: rule.Selector.Reply}
			if !step.Setup && step.Process == rule.Selector.Process && taken != rule.Selector {
				seen = append(seen, taken.String())
			}
		}
		hint := suggest.DidYouMean(rule.Selector.String(), seen)
		if kindsOfVerb(rule.Selector.Verb)[0] == trace.Pause {
			hint = cmp.Or(hint, "; a mock driver pauses only with --pause-points or --latency")
		}
		c.rejectAt(rule.place, "the %s on %q never fired%s", what, rule.Selector, hint)
	}
}

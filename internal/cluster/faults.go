package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// placedRule remembers where a hold or a fault was set, to blame that line if it never fires.
type placedRule struct {
	*sim.Rule
	place string
	// searched marks the rules of a scenario that is being searched, which the search leaves alone.
	searched bool
}

// Counts says which of the matching steps a hold or a fault applies to.
type Counts struct {
	// Skip steps pass first. The rule then applies to Times steps, or with zero to all of them.
	Skip, Times int
}

// Hold keeps back the steps that the selector picks, until Release.
func (c *Cluster) Hold(step string, counts Counts) {
	c.addRule("hold", &sim.Rule{Selector: c.Selector(step), Skip: counts.Skip, Times: counts.Times}, 0)
}

// Fail makes the steps that the selector picks fail. A failure without a code gets the usual one.
func (c *Cluster) Fail(step string, failure trace.Failure, counts Counts) {
	selector := c.Selector(step)
	var valid []string
	for _, kind := range kindsOfVerb(selector.Verb) {
		valid = append(valid, sim.FaultCodes(kind)...)
	}
	if code := failure.Code; code != "" && !slices.Contains(valid, code) {
		c.Invalidf("%s cannot fail with %q%s; the codes are %s", selector.Verb, code, suggest.DidYouMean(code, valid), strings.Join(valid, ", "))
	}
	c.addRule("fail", &sim.Rule{Selector: selector, Skip: counts.Skip, Times: counts.Times, Failure: &failure}, 1)
}

// addRule also tells of the rule in the story, with the flags that differ from the command's defaults.
func (c *Cluster) addRule(verb string, rule *sim.Rule, defaultTimes int) {
	if rule.Skip < 0 || rule.Times < 0 {
		c.Rejectf("a %s cannot count a negative number of steps", verb)
	}
	c.rules = append(c.rules, placedRule{rule, c.location(), c.Caller() == SearchedScenario})
	text := rule.Selector.String()
	if rule.Failure != nil && rule.Failure.Code != "" {
		text += " --code " + rule.Failure.Code
	}
	if rule.Times != defaultTimes {
		text += fmt.Sprintf(" --times %d", rule.Times)
	}
	if rule.Skip > 0 {
		text += fmt.Sprintf(" --skip %d", rule.Skip)
	}
	c.World.Note(verb, text)
	c.World.AddRule(rule)
}

// Release ends the holds and faults that were set with this selector, or with "" all of them.
func (c *Cluster) Release(step string) {
	if step == "" {
		released := c.Up().RemoveRules(c.OwnRule())
		if !released && c.SavedWith == "" {
			c.Rejectf("there is no hold or fault to release")
		}
		c.dropLateWrites(tracedata.Selector{})
		c.World.Note("release", "everything")
		return
	}
	selector := c.Selector(step)
	own := c.OwnRule()
	if released := c.World.RemoveRules(func(r *sim.Rule) bool { return r.Selector == selector && own(r) }); !released {
		var set []string
		for _, rule := range c.rules {
			if rule.Selector != selector {
				set = append(set, rule.Selector.String())
			}
		}
		c.Rejectf("no hold or fault on %q is active%s", selector, suggest.DidYouMean(selector.String(), set))
	}
	c.dropLateWrites(selector)
	c.World.Note("release", selector.String())
}

// OwnRule tells the caller's rules from those of whoever shares the run with it: a searched scenario, or its search.
func (c *Cluster) OwnRule() func(*sim.Rule) bool {
	searched := c.Caller() == SearchedScenario
	return func(rule *sim.Rule) bool {
		return searched == slices.ContainsFunc(c.rules, func(r placedRule) bool { return r.Rule == rule && r.searched })
	}
}

// CheckRulesFired keeps a scenario from passing without the situation that it is about.
func (c *Cluster) CheckRulesFired() {
	for _, rule := range c.rules {
		if rule.Fired() > 0 || rule.searched || len(c.Result.Failures) > 0 {
			continue
		}
		what := "hold"
		if rule.Failure != nil {
			what = "fault"
		}
		var seen []string
		for _, step := range c.World.Trace() {
			taken := tracedata.Selector{Process: step.Process, Verb: step.Verb, Object: trace.Ref{Kind: step.Object.Kind}, Reply: rule.Selector.Reply}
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

// ExcuseUnfiredRules lets a run end although a hold or a fault has not fired yet, which at a prompt is no mistake.
func (c *Cluster) ExcuseUnfiredRules() { c.rules = nil }

package scenarios

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

var whyCommand = command{
	name: "why", arguments: "OBJECT...", min: 1, max: many, method: "`Why`",
	help: "Puts into the story the [chain of causes](why.md) that keeps an object where it is. It takes no step.",
	define: func(flags *pflag.FlagSet) compiler {
		read := defineReferences(flags)
		return func(_ *Script, arguments []string) (action, error) {
			references, err := read(arguments)
			return eachReference(references, func(c *Cluster, reference string) {
				// Nobody reads the runs of a search.
				c.spell(reference)
				if c.follower == nil {
					c.world.Note("why", reference+"\n"+c.Why(reference))
				}
			}), err
		}
	},
}

// Why gives the chain of causes that keeps an object where it is, one link a line. The
// reference may cover several objects, or one that is gone. It changes nothing.
func (c *Cluster) Why(reference string) string {
	c.noteLook()
	ref, err := trace.ParseRef(c.spell(reference))
	c.must(err)
	return c.explainer().Explain(ref)
}

func (c *Cluster) explainer() *why.Explainer {
	w := c.api()
	state := why.State{
		Trace: w.Trace(), Now: w.Now(), Waiting: c.waitingWithHolds(), Drivers: map[string]string{},
		Running: map[string]bool{}, Frozen: map[string]bool{}, Dormant: map[string]bool{},
	}
	for _, resource := range w.Server().Resources() {
		for _, object := range w.Server().Objects(resource) {
			state.Objects = append(state.Objects, why.Object{Ref: refTo(resource, object), Object: object.(metav1.Object)})
		}
	}
	if c.still() {
		return why.New(why.State{Objects: state.Objects, Trace: state.Trace, Dump: &c.dump.Dump})
	}
	for _, process := range w.Processes() {
		// A process that is about to start for the first time is not down.
		starting := slices.ContainsFunc(state.Waiting, func(s why.Waiting) bool { return s.Kind == trace.Start && s.Process == process }) &&
			!slices.ContainsFunc(state.Trace, func(s trace.Step) bool { return s.Kind == trace.Crash && s.Process == process })
		state.Running[process], state.Frozen[process] = w.Running(process) || starting, w.Frozen(process)
		state.Dormant[process] = c.dormant(process)
	}
	for _, d := range c.drivers {
		state.Drivers[d.name] = d.prefix
	}
	return why.New(state)
}

func (c *Cluster) waitingWithHolds() (waiting []why.Waiting) {
	inForce := map[*sim.Rule]bool{}
	// RemoveRules shows every rule that is in force, and is told to lift none.
	c.world.RemoveRules(func(rule *sim.Rule) bool { inForce[rule] = rule.Failure == nil; return false })
	free := map[trace.Selector]int{}
	for _, step := range c.world.Free() {
		free[step.Selector()]++
	}
	for _, step := range c.world.Waiting() {
		next := why.Waiting{Step: step}
		free[step.Selector()]--
		if free[step.Selector()] < 0 {
			if at := slices.IndexFunc(c.rules, func(r placedRule) bool { return inForce[r.Rule] && r.Selector.Matches(&step) }); at >= 0 {
				next.HeldAt = c.rules[at].place
			}
		}
		waiting = append(waiting, next)
	}
	return waiting
}

// whyWaiting ends the message of a wait that ran out. With no reference, it tells of whatever is unsettled.
func (c *Cluster) whyWaiting(reference string) string {
	switch {
	case !c.explains:
		return ""
	case reference != "":
		return whySection(c.Why(reference))
	}
	return whySection(c.explainer().Unsettled())
}

// explainStuck notes the chain of each stuck finding, while the cluster is still there to ask.
func (c *Cluster) explainStuck(findings []trace.Finding) {
	if !c.explains {
		return
	}
	c.chains = map[string]string{}
	for _, finding := range findings {
		if finding.Check == "stuck" && finding.Object != (trace.Ref{}) {
			c.chains[finding.Message] = whySection(c.explainer().Explain(finding.Object))
		}
	}
}

func whySection(chain string) string {
	if chain == "" {
		return ""
	}
	return "\nwhy:\n  " + strings.ReplaceAll(chain, "\n", "\n  ")
}

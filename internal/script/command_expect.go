package script

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

var expectCommand = command{
	name: "expect", arguments: "WHAT ARGUMENT...", min: 1, max: many, raw: true, method: "package `assertions`", strip: stripExpect,
	help:   "Checks one of the things below. If it does not hold, the script ends there and the run fails.",
	define: func(*pflag.FlagSet) compiler { return compileExpect },
}

// expectation is one thing that a script can expect.
type expectation struct {
	// usage gives the name and the arguments. It is also how they are checked: brackets mark
	// an optional one, dots a repeated one, and the names in argumentChecks a type.
	usage string
	help  string
	about cluster.ExpectationKind
	check func(c *cluster.Cluster, arguments []string) bool
}

var expectations = []expectation{
	{"exists OBJECT", "The object exists.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Exists(c, a[0]) }},
	{"gone OBJECT", "The object existed and no longer does. If you give only a kind, no object of that kind exists.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Gone(c, a[0]) }},
	{"terminating OBJECT", "The object is deleted but still there.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Terminating(c, a[0]) }},
	{"count OBJECT COUNT", "Exactly COUNT objects of the kind, or that match the wildcard, exist.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Count(c, a[0], count(a[1])) }},
	{"bound CLAIM", "The claim and a volume are bound to each other.", cluster.State,
		func(c *cluster.Cluster, a []string) bool {
			return assertions.ClaimBound(c, strings.TrimPrefix(a[0], "pvc/"))
		}},
	{"phase OBJECT PHASE", "The claim, volume or pod is in this phase.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Phase(c, a[0], a[1]) }},
	{"attached OBJECT NODE", "A VolumeAttachment says that the claim or volume is attached there.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Attached(c, a[0], a[1]) }},
	{"finalizers OBJECT [NAME...]", "The object has exactly these finalizers.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Finalizers(c, a[0], a[1:]...) }},
	{"field OBJECT JSONPATH VALUE", "`kubectl get -o jsonpath` would print this.", cluster.State,
		func(c *cluster.Cluster, a []string) bool { return assertions.Field(c, a[0], a[1], a[2]) }},
	{"event OBJECT REASON [REGEXP]", "Such an Event was recorded.", cluster.History,
		func(c *cluster.Cluster, a []string) bool {
			return assertions.Event(c, a[0], a[1], strings.Join(a[2:], ""))
		}},
	{"no-event OBJECT REASON [REGEXP]", "No such Event was recorded.", cluster.Absence,
		func(c *cluster.Cluster, a []string) bool {
			return assertions.NoEvent(c, a[0], a[1], strings.Join(a[2:], ""))
		}},
	{"called METHOD COUNT", "The CSI method was called exactly COUNT times.", cluster.History,
		func(c *cluster.Cluster, a []string) bool { return assertions.Called(c, a[0], count(a[1])) }},
	{"happened STEP", "Such a step was taken.", cluster.History,
		func(c *cluster.Cluster, a []string) bool { return assertions.Happened(c, steps(c, a)[0]) }},
	{"never STEP", "No such step was taken.", cluster.Absence,
		func(c *cluster.Cluster, a []string) bool { return assertions.Never(c, steps(c, a)[0]) }},
	{"failed CODE STEP", "Such a step ended with this error, or with `*` any.", cluster.History,
		func(c *cluster.Cluster, a []string) bool { return assertions.Failed(c, steps(c, a[1:])[0], a[0]) }},
	{"order STEP STEP...", "The steps, each in quotes, were taken in this order.", cluster.History,
		func(c *cluster.Cluster, a []string) bool { return assertions.InOrder(c, steps(c, a)...) }},
	{"log PROCESS REGEXP...", "The process logged matching lines in this order.", cluster.History,
		func(c *cluster.Cluster, a []string) bool { return assertions.Logged(c, a[0], a[1:]...) }},
	{"no-log PROCESS REGEXP...", "The process logged no matching line.", cluster.Absence,
		func(c *cluster.Cluster, a []string) bool { return assertions.NotLogged(c, a[0], a[1:]...) }},
	{"finding CHECK", "The check has a finding when the run is over. That finding then does not fail the run.", cluster.State,
		func(c *cluster.Cluster, a []string) bool {
			c.ExpectFinding(a[0])
			return true
		}},
}

var argumentChecks = map[string]func(string) error{
	"OBJECT": func(text string) error { _, err := tracedata.ParseRef(text); return err },
	"STEP":   func(text string) error { _, err := tracedata.ParseSelector(text); return err },
	"REGEXP": func(text string) error { _, err := regexp.Compile(text); return err },
	"COUNT": func(text string) error {
		if n, err := strconv.Atoi(text); err != nil || n < 0 {
			return fmt.Errorf("%q is not a count", text)
		}
		return nil
	},
}

// count reads an argument that has been checked.
func count(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// steps checks selectors against the cluster, and spells their kinds as the trace does.
func steps(c *cluster.Cluster, texts []string) []string {
	var spelled []string
	for _, text := range texts {
		spelled = append(spelled, c.Selector(text).String())
	}
	return spelled
}

func compileExpect(_ *Script, words []string) (cluster.Scenario, error) {
	var known []string
	for _, e := range expectations {
		usage := strings.Fields(e.usage)
		known = append(known, usage[0])
		if usage[0] != words[0] {
			continue
		}
		wanted, arguments := usage[1:], words[1:]
		last := wanted[len(wanted)-1]
		// A last STEP needs no quotes.
		if at := len(wanted) - 1; last == "STEP" && len(arguments) > at {
			arguments = append(slices.Clone(arguments[:at]), strings.Join(arguments[at:], " "))
		}
		if len(arguments) < len(wanted)-strings.Count(last, "[") || len(arguments) > len(wanted) && !strings.Contains(last, "...") {
			return nil, fmt.Errorf("usage: expect %s", e.usage)
		}
		for i, argument := range arguments {
			if check := argumentChecks[strings.Trim(wanted[min(i, len(wanted)-1)], "[].")]; check != nil {
				if err := check(argument); err != nil {
					return nil, err
				}
			}
		}
		return func(c *cluster.Cluster) { e.run(c, slices.Clone(arguments)) }, nil
	}
	hint := suggest.DidYouMean(words[0], known)
	if hint == "" {
		hint = "; one can expect " + strings.Join(known, ", ")
	}
	return nil, fmt.Errorf("cannot expect %q%s", words[0], hint)
}

func (e expectation) run(c *cluster.Cluster, arguments []string) {
	usage := strings.Fields(e.usage)
	judged := cluster.Expectation{About: e.about, Check: func() bool { return e.check(c, arguments) }}
	switch usage[1] {
	case "OBJECT":
		arguments[0] = c.Canonical(arguments[0])
	case "PROCESS":
		c.CheckProcess(arguments[0])
	case "METHOD":
		expectCalls(c, &judged, arguments[0], count(arguments[1]))
	case "CHECK":
		// Findings are judged when the run is over.
		e.check(c, arguments)
		return
	}
	c.Expect(judged)
	if e.readsLogs() && e.about == cluster.History && c.SavedWith != "" && c.Caller() != cluster.SearchedScenario {
		quoteLogged(c, arguments[0], arguments[1:])
	}
}

func (e expectation) readsLogs() bool { return strings.Contains(e.usage, " PROCESS ") }

// expectCalls adapts an expectation on a number of calls, which a fault may well raise.
func expectCalls(c *cluster.Cluster, judged *cluster.Expectation, method string, wanted int) {
	if !slices.Contains(names.CSIMethods, method) {
		c.Rejectf("unknown CSI method %q%s", method, suggest.DidYouMean(method, names.CSIMethods))
	}
	if wanted == 0 {
		judged.About = cluster.Absence
	}
	judged.Reached = func() bool {
		calls := 0
		for _, step := range c.World.Trace() {
			if step.Kind == trace.CSIRequest && step.Verb == method {
				calls++
			}
		}
		return calls >= wanted
	}
}

// ReadsLogs reports whether the script expects something of a log, so that its runs must keep their logs.
func (s *Script) ReadsLogs() bool {
	return slices.ContainsFunc(s.Source.Lines, func(line syntax.Line) bool {
		return len(line.Words) > 1 && line.Words[0] == expectCommand.name && slices.ContainsFunc(expectations, func(e expectation) bool {
			return e.readsLogs() && strings.HasPrefix(e.usage, line.Words[1]+" ")
		})
	})
}

// quoteLogged puts into the story of a saved script the lines that it expects, since they are its point.
func quoteLogged(c *cluster.Cluster, process string, patterns []string) {
	lines := c.World.Trace().Logs(process)
	for _, pattern := range patterns {
		expression := regexp.MustCompile(pattern) // The script's parser has checked it.
		if at := slices.IndexFunc(lines, func(line trace.LogLine) bool { return expression.MatchString(line.Text) }); at >= 0 {
			c.Say(process + " logged: " + lines[at].String())
			lines = lines[at+1:]
		}
	}
}

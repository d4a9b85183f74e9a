package scenarios

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

var expectCommand = command{
	name: "expect", arguments: "WHAT ARGUMENT...", min: 1, max: many, raw: true, method: "package `assertions`",
	help:   "Checks one of the things below. If it does not hold, the script ends there and the run fails.",
	define: func(*pflag.FlagSet) compiler { return compileExpect },
}

// expectation is one thing that a script can expect.
type expectation struct {
	// usage gives the name and the arguments. It is also how they are checked: brackets mark
	// an optional one, dots a repeated one, and the names in argumentChecks a type.
	usage string
	help  string
	check func(c *Cluster, arguments []string) bool
}

var expectations = []expectation{
	{"exists OBJECT", "The object exists.", func(c *Cluster, a []string) bool { return assertions.Exists(c, a[0]) }},
	{"gone OBJECT", "The object existed and no longer does; for a bare kind, there is none.", func(c *Cluster, a []string) bool { return assertions.Gone(c, a[0]) }},
	{"terminating OBJECT", "The object is deleted but still there.", func(c *Cluster, a []string) bool { return assertions.Terminating(c, a[0]) }},
	{"count OBJECT COUNT", "So many objects of the kind, or matching the wildcard, exist.", func(c *Cluster, a []string) bool { return assertions.Count(c, a[0], count(a[1])) }},
	{"bound CLAIM", "The claim and a volume are bound to each other.", func(c *Cluster, a []string) bool { return assertions.ClaimBound(c, strings.TrimPrefix(a[0], "pvc/")) }},
	{"phase OBJECT PHASE", "The claim, volume or pod is in this phase.", func(c *Cluster, a []string) bool { return assertions.Phase(c, a[0], a[1]) }},
	{"attached OBJECT NODE", "A VolumeAttachment says that the claim or volume is attached there.", func(c *Cluster, a []string) bool { return assertions.Attached(c, a[0], a[1]) }},
	{"finalizers OBJECT [NAME...]", "The object has exactly these finalizers.", func(c *Cluster, a []string) bool { return assertions.Finalizers(c, a[0], a[1:]...) }},
	{"field OBJECT JSONPATH VALUE", "`kubectl get -o jsonpath` would print this.", func(c *Cluster, a []string) bool { return assertions.Field(c, a[0], a[1], a[2]) }},
	{"event OBJECT REASON [REGEXP]", "Such an Event was recorded.", func(c *Cluster, a []string) bool { return assertions.Event(c, a[0], a[1], strings.Join(a[2:], "")) }},
	{"no-event OBJECT REASON [REGEXP]", "No such Event was recorded.", func(c *Cluster, a []string) bool { return assertions.NoEvent(c, a[0], a[1], strings.Join(a[2:], "")) }},
	{"called METHOD COUNT", "The CSI method was called so many times.", func(c *Cluster, a []string) bool { return assertions.Called(c, a[0], count(a[1])) }},
	{"happened STEP", "Such a step was taken.", func(c *Cluster, a []string) bool { return assertions.Happened(c, c.steps(a)[0]) }},
	{"never STEP", "No such step was taken.", func(c *Cluster, a []string) bool { return assertions.Never(c, c.steps(a)[0]) }},
	{"failed CODE STEP", "Such a step ended with this error, or with `*` any.", func(c *Cluster, a []string) bool { return assertions.Failed(c, c.steps(a[1:])[0], a[0]) }},
	{"order STEP STEP...", "The steps, each in quotes, were taken in this order.", func(c *Cluster, a []string) bool { return assertions.InOrder(c, c.steps(a)...) }},
	{"log PROCESS REGEXP...", "The process logged matching lines in this order.", func(c *Cluster, a []string) bool { return assertions.Logged(c, a[0], a[1:]...) }},
	{"no-log PROCESS REGEXP...", "The process logged no matching line.", func(c *Cluster, a []string) bool { return assertions.NotLogged(c, a[0], a[1:]...) }},
	{"finding CHECK", "When the run is over, the check has a finding, which then does not fail it.", func(c *Cluster, a []string) bool { c.ExpectFinding(a[0]); return true }},
}

var argumentChecks = map[string]func(string) error{
	"OBJECT": func(text string) error { _, err := trace.ParseRef(text); return err },
	"STEP":   func(text string) error { _, err := trace.ParseSelector(text); return err },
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
func (c *Cluster) steps(texts []string) []string {
	var spelled []string
	for _, text := range texts {
		spelled = append(spelled, c.selector(text).String())
	}
	return spelled
}

func compileExpect(_ *Script, words []string) (action, error) {
	var names []string
	for _, e := range expectations {
		usage := strings.Fields(e.usage)
		names = append(names, usage[0])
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
		return func(c *Cluster) {
			arguments := slices.Clone(arguments)
			switch wanted[0] {
			case "OBJECT":
				arguments[0] = c.spell(arguments[0])
			case "PROCESS":
				c.checkProcess(arguments[0])
			case "METHOD":
				if !slices.Contains(csiMethods, arguments[0]) {
					c.rejectf("unknown CSI method %q%s", arguments[0], suggest.DidYouMean(arguments[0], csiMethods))
				}
			}
			if c.follower.Running() && usage[0] != "finding" {
				c.awaitExpectation(usage[0], arguments, func() bool { return e.check(c, arguments) })
			} else if !e.check(c, arguments) {
				c.FailNow()
			} else if usage[0] == "log" && c.recorded != "" {
				c.quoteLogged(arguments[0], arguments[1:])
			}
		}, nil
	}
	hint := suggest.DidYouMean(words[0], names)
	if hint == "" {
		hint = "; one can expect " + strings.Join(names, ", ")
	}
	return nil, fmt.Errorf("cannot expect %q%s", words[0], hint)
}

func expectationReference() string {
	text := "| `expect ...` | Holds if |\n|---|---|\n"
	for _, e := range expectations {
		text += fmt.Sprintf("| `%s` | %s |\n", e.usage, e.help)
	}
	return text
}

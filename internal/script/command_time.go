package script

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/cluster"
)

var timeCommands = []command{{
	name: "settle", method: "`Settle`",
	help: "Runs the cluster until nothing is left but held steps, resyncs, and retries that keep failing in the same way. It lists those retries. " +
		"It moves the clock by at most 30 minutes, and never lets a held request or reply time out. A call does time out if its pause point is held.",
	define: simply(func(c *cluster.Cluster, _ []string) { c.Settle() }),
}, {
	name: "advance", arguments: "DURATION", min: 1, max: 1, raw: true, method: "`Advance`",
	help: "Runs the cluster for a length of virtual time, such as `10s` or `6m`.",
	define: func(*pflag.FlagSet) compiler {
		return func(_ *Script, arguments []string) (cluster.Scenario, error) {
			span, err := parseDuration(arguments[0])
			return func(c *cluster.Cluster) { c.Advance(span) }, err
		}
	},
}, {
	name: "step", arguments: "[COUNT|STEP]", max: 3, method: "`Step`, `Take`, `TakeLate`",
	help: "Takes the next step, or that many. With a STEP, takes the oldest waiting step that matches, even if it is held. " +
		"With `--late`, or if no such step waits, it lands a late write: one that was waiting when its sender died or gave up, " +
		"or that an injected Timeout stopped. A late write has no reply, and never lands by itself. " +
		"It is dropped after 34 seconds, at the next `settle`, and at a `release` that covers it.",
	define: defineStepCommand,
}, {
	name: "until", arguments: "STEP", min: 2, max: 3, method: "`Until`",
	help:   "Runs the cluster until it has taken the next step that matches.",
	define: func(flags *pflag.FlagSet) compiler { return defineStep(flags, (*cluster.Cluster).Until) },
}, {
	name: "wait", arguments: "OBJECT... --for=CONDITION", min: 1, max: many, method: "`Wait`", strip: stripWait,
	help:   "Runs the cluster until the objects meet a condition, and fails if that takes longer than the timeout.",
	define: defineWait,
}}

func parseDuration(text string) (time.Duration, error) {
	span, err := time.ParseDuration(text)
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 10s or 6m", text)
	}
	return span, nil
}

func defineStepCommand(flags *pflag.FlagSet) compiler {
	var late *bool
	var skip *int
	take := defineStep(flags, func(c *cluster.Cluster, step string) {
		if *late {
			c.TakeLate(step)
		} else {
			c.Take(step, *skip)
		}
	})
	all := flags.Bool("all", false, "take every step that is not held; unlike settle, do not wait for timers")
	late = flags.Bool("late", false, "land a write whose sender has died or given up")
	skip = flags.Int("skip", 0, "leave this many older matching steps waiting")
	return func(s *Script, arguments []string) (cluster.Scenario, error) {
		if flags.Changed("skip") && (*skip < 0 || *late || len(arguments) < 2) {
			return nil, errors.New("step --skip takes a number from 0 and a STEP, without --late")
		}
		if *late && (len(arguments) < 2 || flags.Changed("reply")) {
			return nil, errors.New("step --late takes a write as PROCESS VERB [OBJECT], without --reply")
		}
		if *all && len(arguments) > 0 {
			return nil, errors.New("step --all takes no arguments")
		} else if *all {
			return func(c *cluster.Cluster) {
				for c.Step() {
				}
			}, nil
		}
		if len(arguments) > 1 {
			return take(s, arguments)
		}
		count, err := strconv.Atoi(append(arguments, "1")[0])
		if err != nil || count < 1 {
			return nil, fmt.Errorf("step takes a count or PROCESS VERB [OBJECT], not %q", arguments[0])
		}
		return func(c *cluster.Cluster) {
			for range count {
				c.MustStep()
			}
		}, nil
	}
}

func defineWait(flags *pflag.FlagSet) compiler {
	read := defineReferences(flags)
	condition := flags.String("for", "", "create, delete, condition=TYPE[=STATUS] or jsonpath={PATH}=VALUE")
	limit := flags.Duration("timeout", cluster.DefaultWaitLimit, "how long to wait, in virtual time")
	return func(_ *Script, arguments []string) (cluster.Scenario, error) {
		references, err := read(arguments)
		if err != nil {
			return nil, err
		}
		check, err := parseCondition(*condition)
		return eachReference(references, func(c *cluster.Cluster, reference string) {
			reference = c.Canonical(reference)
			c.WaitFor(reference, *limit, func() { check(c, reference) })
		}), err
	}
}

// parseCondition reads the --for of kubectl wait.
func parseCondition(text string) (func(assertions.Cluster, string) bool, error) {
	field := func(path, want string) func(assertions.Cluster, string) bool {
		return func(c assertions.Cluster, reference string) bool { return assertions.Field(c, reference, path, want) }
	}
	kind, rest, _ := strings.Cut(text, "=")
	switch {
	case text == "create":
		return assertions.Exists, nil
	case text == "delete":
		return assertions.Gone, nil
	case kind == "condition" && rest != "":
		name, status, given := strings.Cut(rest, "=")
		if !given {
			status = "True"
		}
		// kubectl lets people write condition=ready=false.
		title := func(word string) string { return strings.ToUpper(word[:min(1, len(word))]) + word[min(1, len(word)):] }
		return field(fmt.Sprintf("{.status.conditions[?(@.type==%q)].status}", title(name)), title(status)), nil
	case kind == "jsonpath" && strings.Contains(rest, "}="):
		path, want, _ := strings.Cut(rest, "}=")
		return field(path+"}", want), nil
	}
	return nil, errors.New("wait needs --for=create, --for=delete, --for=condition=TYPE or --for=jsonpath='{PATH}'=VALUE")
}

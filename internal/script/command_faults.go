package script

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

var faultCommands = []command{{
	name: "hold", arguments: "STEP", min: 2, max: 3, method: "`Hold`",
	help: "Keeps every matching step waiting until `release`; `step STEP` lets one through. " +
		"Holding a watch event holds the later ones of that watch too. A hold that never matches a step is an error.",
	define: func(flags *pflag.FlagSet) compiler {
		skip, times := defineCounts(flags, 0)
		return defineStep(flags, func(c *cluster.Cluster, step string) { c.Hold(step, cluster.Counts{Skip: *skip, Times: *times}) })
	},
}, {
	name: "fail", arguments: "STEP", min: 2, max: 3, method: "`Fail`", strip: stripFail,
	help: "Makes the next matching step fail. A failed request has no effect. With `--reply`, the request takes effect but the caller gets an error. A fault that never fires is an error.",
	define: func(flags *pflag.FlagSet) compiler {
		code := flags.String("code", "", "a gRPC code (default Unavailable); for the API InternalError (the default), Timeout, "+
			"ServiceUnavailable, TooManyRequests, Forbidden or Conflict; for a watch Expired (the default) or Closed")
		message := flags.String("message", "", "the error's text")
		skip, times := defineCounts(flags, 1)
		return defineStep(flags, func(c *cluster.Cluster, step string) {
			c.Fail(step, trace.Failure{Code: *code, Message: *message}, cluster.Counts{Skip: *skip, Times: *times})
		})
	},
}, {
	name: "release", arguments: "[STEP]", max: 3, method: "`Release`",
	help:   "Ends the holds and faults that were set with exactly this STEP. Without a STEP, it ends all of them.",
	define: func(flags *pflag.FlagSet) compiler { return defineStep(flags, (*cluster.Cluster).Release) },
}, {
	name: "crash", arguments: "PROCESS", min: 1, max: 1, method: "`Crash`", noteOutage: Outages.crash,
	help:   "Kills a process. Its memory is lost; API objects and the storage backend survive.",
	define: simply(func(c *cluster.Cluster, words []string) { c.Crash(words[0]) }),
}, {
	name: "start", arguments: "PROCESS", min: 1, max: 1, method: "`Start`", noteOutage: Outages.start,
	help:   "Starts a process that has crashed.",
	define: simply(func(c *cluster.Cluster, words []string) { c.Start(words[0]) }),
}, {
	name: "freeze", arguments: "PROCESS", min: 1, max: 1, method: "`Freeze`", noteOutage: Outages.freeze,
	help: "Stops a process, as SIGSTOP or a paused machine would. It keeps its memory, and the clock goes on without it. " +
		"Drivers and kubelets cannot be frozen.",
	define: simply(func(c *cluster.Cluster, words []string) { c.Freeze(words[0]) }),
}, {
	name: "thaw", arguments: "PROCESS", min: 1, max: 1, method: "`Thaw`", noteOutage: Outages.thaw,
	help:   "Resumes a frozen process.",
	define: simply(func(c *cluster.Cluster, words []string) { c.Thaw(words[0]) }),
}}

func defineCounts(flags *pflag.FlagSet, usualTimes int) (skip, times *int) {
	return flags.Int("skip", 0, "let this many matching steps through first"), flags.Int("times", usualTimes, "apply to this many matching steps; 0 means all")
}

// defineStep is for a command whose arguments name a step, or are absent.
func defineStep(flags *pflag.FlagSet, run func(c *cluster.Cluster, step string)) compiler {
	reply := flags.Bool("reply", false, "match the reply in place of the request")
	return func(_ *Script, words []string) (cluster.Scenario, error) {
		step := strings.Join(words, " ")
		if *reply {
			step += " --reply"
		}
		if step != "" {
			if _, err := tracedata.ParseSelector(step); err != nil {
				return nil, err
			}
		}
		return func(c *cluster.Cluster) { run(c, step) }, nil
	}
}

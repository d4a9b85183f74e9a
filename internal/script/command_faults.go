package script

import (
	"errors"
	"fmt"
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
	name: "crash", arguments: "PROCESS", min: 1, max: 1, method: "`Crash`, `CrashPod`", noteOutage: Outages.crash,
	help: "Kills a process. Its memory is lost; API objects and the storage backend survive. " +
		"A node plugin stays registered, as when its container crashes, and the kubelet's calls fail with Unavailable.",
	define: defineCrash,
}, {
	name: "start", arguments: "PROCESS", min: 1, max: 1, method: "`Start`, `StartStale`", noteOutage: Outages.start,
	help: "Starts a process that has crashed. With `--stale-by`, the first list of each of its informers shows the store as it was " +
		"that many writes ago, as a watch cache that lags would, and its watch then brings those writes. " +
		"The lists never go back beyond the cluster's set-up, and other reads stay fresh.",
	define: defineStart,
}, {
	name: "freeze", arguments: "PROCESS", min: 1, max: 1, method: "`Freeze`, `FreezeWorkers`, `FreezeHandlers`", noteOutage: Outages.freeze,
	help: "Stops a process, as SIGSTOP or a paused machine would. It keeps its memory, and the clock goes on without it. " +
		"With a flag, only a part of the process falls behind, which is no fault: client-go allows it at any time. " +
		"Drivers cannot be frozen, and kubelets only with a flag.",
	define: defineFreeze,
}, {
	name: "thaw", arguments: "PROCESS", min: 1, max: 1, method: "`Thaw`", noteOutage: Outages.thaw,
	help:   "Resumes a frozen process, or its frozen workers or handlers.",
	define: simply(func(c *cluster.Cluster, words []string) { c.Thaw(words[0]) }),
}}

func defineCrash(flags *pflag.FlagSet) compiler {
	pod := flags.Bool("pod", false, "take a node plugin's whole pod down, so that the kubelet deregisters the driver until it starts again")
	return func(_ *Script, words []string) (cluster.Scenario, error) {
		if *pod {
			return func(c *cluster.Cluster) { c.CrashPod(words[0]) }, nil
		}
		return func(c *cluster.Cluster) { c.Crash(words[0]) }, nil
	}
}

func defineStart(flags *pflag.FlagSet) compiler {
	writes := flags.Int("stale-by", 0, "leave this many of the latest writes out of the first lists")
	return func(_ *Script, words []string) (cluster.Scenario, error) {
		switch {
		case *writes < 0:
			return nil, fmt.Errorf("start: --stale-by takes a number of writes, not %d", *writes)
		case flags.Changed("stale-by"):
			return func(c *cluster.Cluster) { c.StartStale(words[0], *writes) }, nil
		}
		return func(c *cluster.Cluster) { c.Start(words[0]) }, nil
	}
}

func defineFreeze(flags *pflag.FlagSet) compiler {
	workers := flags.Bool("workers", false, "only keep its work queues from handing out keys; keys still gather, and syncs in progress finish")
	handlers := flags.Bool("handlers", false, "only keep its informers from notifying their handlers; their caches stay up to date")
	return func(_ *Script, words []string) (cluster.Scenario, error) {
		freeze := (*cluster.Cluster).Freeze
		switch {
		case *workers && *handlers:
			return nil, errors.New("freeze takes --workers or --handlers, not both")
		case *workers:
			freeze = (*cluster.Cluster).FreezeWorkers
		case *handlers:
			freeze = (*cluster.Cluster).FreezeHandlers
		}
		return func(c *cluster.Cluster) { freeze(c, words[0]) }, nil
	}
}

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

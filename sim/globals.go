package sim

import (
	"context"
	"flag"
	"runtime"
	"sync"
	_ "unsafe" // For go:linkname.

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/klog/v2"
)

// Kubernetes' global hooks are not safe to swap while other tests run. So they are replaced
// once, by ones that behave as before for goroutines outside a world.
var installHooks = sync.OnceValue(func() flag.Value {
	klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true), klog.WriteKlogBuffer(func(line []byte) { _, _ = logWriter{}.Write(line) }))

	exit := klog.OsExit
	klog.OsExit = func(code int) {
		if p := owner(); p != nil {
			p.Exit(p.whyExiting())
		}
		exit(code)
	}

	utilruntime.PanicHandlers = append([]func(context.Context, any){func(_ context.Context, value any) {
		if p := owner(); p != nil && p != p.world.user {
			p.panicked(value)
			runtime.Goexit()
		}
	}}, utilruntime.PanicHandlers...)

	// The stock list ends in a throttle that remembers a time from outside the bubble.
	utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{func(ctx context.Context, err error, message string, values ...any) {
		klog.FromContext(ctx).WithCallDepth(3).WithName("UnhandledError").Error(err, message, values...)
	}}

	steadyProtoText()
	replaceJitter()
	// client-go reads its gates from the environment at their first use, and logs them in map order.
	// Those lines would be in the trace of a program's first run only.
	clientfeatures.FeatureGates().Enabled(clientfeatures.WatchListClient)

	var flags flag.FlagSet
	klog.InitFlags(&flags)
	return flags.Lookup("v").Value
})

// Protobuf varies the spaces in its text from one binary to the next, and sidecars log that
// text. Without this, a trace would change under -race.
//
//go:linkname steadyProtoText google.golang.org/protobuf/internal/detrand.Disable
func steadyProtoText()

// outerVerbosity is klog's level from before the current world.
var outerVerbosity string

func captureGlobals(logs bool) {
	verbosity := installHooks()
	outerVerbosity = verbosity.String()
	level := "0"
	if logs {
		level = "5"
	}
	_ = verbosity.Set(level)
}

func releaseGlobals() {
	_ = installHooks().Set(outerVerbosity)
	if restoreProgram != nil {
		restoreProgram()
	}
}

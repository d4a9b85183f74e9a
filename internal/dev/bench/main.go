// Command bench measures speed and memory. Run it from the module's root, as "make bench" does, on a quiet machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

type part struct {
	name, title string
	run         func(context.Context) error
}

var allParts = []part{
	{"lifecycle", "csisim and a real control plane on lifecycle", compareLifecycles},
	{"shares", "Where the CPU goes in lifecycle", printShares},
	{"jobs", "csisim explore lifecycle on one core and on two", compareJobs},
	{"commit", "CPU time and memory beside an earlier commit", compareWithCommit},
	{"heap", "The heap of a search in one process, between runs", watchHeap},
	{"memory", "Resident memory of csisim explore, with its worker", watchMemory},
	{"go", "Go benchmarks", runBenchmarks},
}

var (
	parts      = pflag.StringSlice("parts", partNames(), "what to measure")
	runs       = pflag.Int("runs", 500, "how many simulated runs to time, to profile, and to give each job")
	realRuns   = pflag.Int("real-runs", 20, "how many lifecycles to time on the real control plane; 0 leaves it out")
	memoryRuns = pflag.Int("memory-runs", 3000, "how many runs to watch the heap and the memory over")
	searched   = pflag.String("memory-scenario", scenario, "the bundled `scenario` or script to watch the heap and the memory over")
	benchmarks = pflag.String("benchmarks", "Bundled|Scale", "the `pattern` of the Go benchmarks in ./scenarios")
	against    = pflag.String("against", "HEAD", "the `commit` with which the part \"commit\" compares the working tree")
	program    = pflag.String("csisim", "bin/csisim", "the built `command`")
	out        = pflag.String("out", "bin/bench", "the `folder` for profiles and the real control plane's logs")
)

func partNames() (names []string) {
	for _, p := range allParts {
		names = append(names, p.name)
	}
	return names
}

func main() {
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// By default SIGPIPE would end this program and leave the servers running. It cannot serve as a signal to stop
	// either, because writing to the socket of a killed program raises it too.
	signal.Ignore(syscall.SIGPIPE)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context) error {
	if pflag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see --help", pflag.Arg(0))
	}
	if *runs < 1 || *memoryRuns < 1 || *realRuns < 0 {
		return errors.New("--runs and --memory-runs must be at least 1, and --real-runs at least 0")
	}
	for _, name := range *parts {
		if !slices.Contains(partNames(), name) {
			return fmt.Errorf("--parts: no part %q; there are %s", name, strings.Join(partNames(), ", "))
		}
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	for _, p := range allParts {
		if slices.Contains(*parts, p.name) {
			fmt.Printf("\n%s\n", p.title)
			if err := p.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return nil
}

func runBenchmarks(ctx context.Context) error {
	command := exec.CommandContext(ctx, "go", "test", "-run", "^$", "-bench", *benchmarks, "-benchmem", "-cpu", "1",
		"-timeout", "0", "./scenarios")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command.Run()
}

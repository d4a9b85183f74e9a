package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/onecore"
)

// figures are the measurements of one side, real or simulated.
type figures struct {
	start, lifecycle time.Duration
	mebibytes        float64
}

func compareLifecycles(ctx context.Context) error {
	searched, logged, err := measureSimulated(ctx)
	if err != nil {
		return err
	}
	fmt.Println("csisim has one core, and each of its lifecycles includes a new cluster and every check. Times are means.")
	const row = "  %-36s %10v %6.0f MiB %12v%s\n"
	fmt.Printf("  %-36s %10s %10s %12s\n", "", "start", "memory", "lifecycle")
	var real figures
	if *realRuns > 0 {
		if real, err = measureReal(ctx); err != nil {
			return err
		}
		fmt.Printf(row, "real control plane, warm", real.start.Round(100*time.Millisecond), real.mebibytes,
			real.lifecycle.Round(time.Millisecond), "")
	}
	show := func(name string, f figures) {
		ratio := ""
		if real.lifecycle > 0 {
			ratio = fmt.Sprintf("   %.0f times as fast", float64(real.lifecycle)/float64(f.lifecycle))
		}
		fmt.Printf(row, name, f.start.Round(100*time.Microsecond), f.mebibytes, f.lifecycle.Round(100*time.Microsecond), ratio)
	}
	show("csisim without logs, as in explore", searched)
	show("csisim with logs", logged)
	return nil
}

func measureSimulated(ctx context.Context) (searched, logged figures, err error) {
	defer onecore.Tune()()
	s, err := newSimulation()
	if err != nil {
		return searched, logged, err
	}
	// A run that neither binds a claim nor reads anything would be undecided.
	start, err := meanTime(ctx, *runs, func() error {
		return play(func(c *cluster.Cluster) {
			c.Settle()
			_, err := c.Object("node/node-1")
			c.Must(err)
		})
	})
	if err != nil {
		return searched, logged, err
	}
	measure := func(call func() error) (figures, error) {
		took, runErr := meanTime(ctx, *runs, call)
		memory, err := residentMiB(ctx, os.Getpid())
		return figures{start, took, memory}, errors.Join(runErr, err)
	}
	if searched, err = measure(s.searched); err == nil {
		logged, err = measure(s.logged)
	}
	return searched, logged, err
}

// residentMiB sums the memory that processes hold.
func residentMiB(ctx context.Context, processes ...int) (sum float64, err error) {
	for _, process := range processes {
		// Small Linux images have no ps, and other systems no /proc.
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process))
		_, text, _ := strings.Cut(string(status), "VmRSS:")
		if err != nil {
			if status, err = exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(process)).Output(); err != nil {
				return 0, fmt.Errorf("asking ps for the memory of process %d: %w", process, err)
			}
			text = string(status)
		}
		var kibibytes float64
		if _, err := fmt.Sscan(text, &kibibytes); err != nil {
			return 0, fmt.Errorf("reading the memory of process %d: %w", process, err)
		}
		sum += kibibytes / 1024
	}
	return sum, nil
}

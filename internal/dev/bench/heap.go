package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/onecore"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
)

// watched is a subject that reports the memory between some of its runs. Replays count as runs.
type watched struct {
	search.Subject
	runs   int
	report func(runs int)
}

func (w *watched) Run(choices *sim.Choices) search.Outcome {
	w.report(w.runs)
	w.runs++
	return w.Subject.Run(choices)
}

func watchHeap(ctx context.Context) error {
	defer onecore.Tune()()
	loaded, err := script.Load(*searched)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	enough := errors.New("enough runs")
	fmt.Printf("  %8s %14s %14s %11s\n", "runs", "live heap", "resident", "goroutines")
	subject := &watched{Subject: search.OfScript(loaded, search.Options{}), report: func(runs int) {
		if runs == 0 || runs > *memoryRuns || runs%max(*memoryRuns/10, 1) != 0 && runs < *memoryRuns {
			return
		}
		if err := printMemory(ctx, runs); err != nil {
			stop(err)
		} else if runs == *memoryRuns {
			stop(enough)
		}
	}}
	if _, err := (campaign.Campaign{Subject: subject, Seed: 1}).Run(ctx); err != nil {
		return err
	}
	if cause := context.Cause(ctx); !errors.Is(cause, enough) {
		return cause
	}
	return nil
}

// printMemory also writes a heap profile, which shows what has grown.
func printMemory(ctx context.Context, runs int) error {
	resident, err := residentMiB(ctx, os.Getpid())
	if err != nil {
		return err
	}
	// It takes two collections to empty a sync.Pool.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Printf("  %8d %10.2f MiB %10.0f MiB %11d\n", runs, float64(stats.HeapAlloc)/(1<<20), resident, runtime.NumGoroutine())
	file, err := os.Create(filepath.Join(*out, "heap.pprof"))
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}

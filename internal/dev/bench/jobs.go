package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"
)

func compareJobs(ctx context.Context) error {
	one, err := searchRate(ctx, 1)
	if err != nil {
		return err
	}
	two, err := searchRate(ctx, 2)
	if err != nil {
		return err
	}
	// Cores may share caches or be hardware threads of one core, so this is the most that the machine can give.
	var apart [2]float64
	var failed [2]error
	var both sync.WaitGroup
	for i := range apart {
		both.Go(func() { apart[i], failed[i] = searchRate(ctx, 1) })
	}
	both.Wait()
	if err := errors.Join(failed[:]...); err != nil {
		return err
	}
	const row = "  %-36s %6.1f runs/s   %.2f times\n"
	fmt.Printf(row, "--jobs 1", one, 1.0)
	fmt.Printf(row, "--jobs 2", two, two/one)
	fmt.Printf(row, "two of --jobs 1 side by side", apart[0]+apart[1], (apart[0]+apart[1])/one)
	return nil
}

// searchRate measures the runs per second of a whole command, including its start-up and its replays.
func searchRate(ctx context.Context, jobs int) (float64, error) {
	command := exec.CommandContext(ctx, *program, "explore", scenario, "--seed=1", "--json",
		"--jobs", strconv.Itoa(jobs), "--runs", strconv.Itoa(*runs*jobs))
	command.Stderr = os.Stderr
	start := time.Now()
	text, err := command.Output()
	took := time.Since(start)
	var report struct{ Runs int }
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", command, err)
	}
	return float64(report.Runs) / took.Seconds(), nil
}

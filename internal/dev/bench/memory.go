package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const sampleEvery = 500 * time.Millisecond

// watchMemory samples a whole command. Medians leave out the moments at which an old worker and a new one overlap.
func watchMemory(ctx context.Context) error {
	command := exec.CommandContext(ctx, *program, "explore", *searched, "--seed=1", "--out=", "--runs", strconv.Itoa(*memoryRuns))
	command.Stderr = os.Stderr
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	var samples []float64
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ticks:
			// A process may end between being listed and being measured.
			if resident, err := residentMiB(ctx, withChildren(ctx, command.Process.Pid)...); err == nil {
				samples = append(samples, resident)
			}
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("%s: %w", command, err)
			}
			return printTenths(samples)
		}
	}
}

func printTenths(samples []float64) error {
	if len(samples) < 10 {
		return fmt.Errorf("the search gave only %d samples; raise --memory-runs", len(samples))
	}
	fmt.Printf("  %8s %11s %11s\n", "tenth", "median", "most")
	for i := range 10 {
		tenth := slices.Sorted(slices.Values(samples[i*len(samples)/10 : (i+1)*len(samples)/10]))
		fmt.Printf("  %8d %7.0f MiB %7.0f MiB\n", i+1, tenth[len(tenth)/2], tenth[len(tenth)-1])
	}
	return nil
}

func withChildren(ctx context.Context, parent int) []int {
	// Small Linux images have no pgrep, and other systems no /proc.
	var listed []byte
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", parent))
	if err != nil {
		listed, _ = exec.CommandContext(ctx, "pgrep", "-P", strconv.Itoa(parent)).Output() // It fails if there are none.
	}
	for _, thread := range threads {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", parent, thread.Name())) // The thread may have ended.
		listed = append(listed, children...)
	}
	family := []int{parent}
	for word := range strings.FieldsSeq(string(listed)) {
		if child, err := strconv.Atoi(word); err == nil {
			family = append(family, child)
		}
	}
	return family
}

// Package logs measures how much of the real sidecars' logs scenarios.Repro reproduces.
package logs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/scenarios"
)

const (
	// fewestRuns is how many logs are needed before a share is worth reporting.
	fewestRuns = 8
	// goal is the share, in percent, at which a log counts as reproduced.
	goal = 90
)

// aboutAnObject tells the log of a sidecar that had work from that of an idle one. Repro does not make this choice, so
// that a log which it wrongly refuses counts against it.
var aboutAnObject = regexp.MustCompile(` (PVC|PV|VolumeAttachment)="`)

type log struct {
	sidecar string
	text    []byte
}

// run is one start of a driver's sidecars, with the logs of those that had work.
type run struct {
	name string
	logs []log
}

// Run gives Repro the logs that the other parts have left in a folder: each sidecar's alone, and both together.
func Run(ctx context.Context, folder string, out io.Writer) error {
	runs, err := gather(folder)
	if err != nil {
		return err
	}
	if len(runs) < fewestRuns {
		return fmt.Errorf("%s has the sidecars' logs of %d runs, and %d are needed: the parts scenarios and findings leave them",
			folder, len(runs), fewestRuns)
	}
	tried, reached := map[string]int{}, map[string]int{}
	for _, r := range runs {
		inputs := slices.Collect(slices.Chunk(r.logs, 1))
		if len(r.logs) > 1 {
			inputs = append(inputs, r.logs)
		}
		var shares []string
		for _, input := range inputs {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			kind := input[0].sidecar
			if len(input) > 1 {
				kind = "both"
			}
			share, enough := measure(input)
			tried[kind]++
			if enough {
				reached[kind]++
			}
			shares = append(shares, kind+" "+share)
		}
		if _, err := fmt.Fprintf(out, "%s: %s\n", r.name, strings.Join(shares, ", ")); err != nil {
			return err
		}
	}
	var counts []string
	for _, kind := range []string{"provisioner", "attacher", "both"} {
		counts = append(counts, fmt.Sprintf("%s %d of %d", kind, reached[kind], tried[kind]))
	}
	_, err = fmt.Fprintf(out, "Logs of %d runs that reach %d%%: %s\n", len(runs), goal, strings.Join(counts, ", "))
	return err
}

func measure(logs []log) (share string, enough bool) {
	var inputs []scenarios.PodLog
	for _, l := range logs {
		inputs = append(inputs, scenarios.PodLog{Name: l.sidecar + ".log", Reader: bytes.NewReader(l.text)})
	}
	found, err := scenarios.Repro("", inputs...)
	if err != nil {
		return fmt.Sprintf("failed (%v)", err), false
	}
	percent := 100 * found.Matched / max(found.Total, 1)
	return fmt.Sprintf("%d%% (%d of %d)", percent, found.Matched, found.Total), percent >= goal
}

// gather finds the log of the first start of each sidecar's first replica. It leaves out the random user actions,
// because their single log mixes many unrelated runs.
func gather(folder string) (runs []run, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if path == "actions" {
			return fs.SkipDir
		}
		r := run{name: path}
		for _, sidecar := range []string{"provisioner", "attacher"} {
			text, err := os.ReadFile(filepath.Join(folder, path, sidecar+".log"))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if aboutAnObject.Match(text) {
				r.logs = append(r.logs, log{sidecar, text})
			}
		}
		if len(r.logs) > 0 {
			runs = append(runs, r)
		}
		return nil
	})
	return runs, err
}

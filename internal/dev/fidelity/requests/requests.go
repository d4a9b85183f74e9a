// Package requests sends the same random API requests to a real server and to the simulator's,
// and compares status, warnings and body.
package requests

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// Config says which sequences to run.
type Config struct {
	// Seed is that of the first sequence. Each further one takes the next number.
	Seed              uint64
	Sequences, Length int
	// Out gets the differences, and Folder a recorded case for each.
	Out    io.Writer
	Folder string
}

// Run compares the simulator with a real server that has no controllers.
func Run(ctx context.Context, real Server, config Config) (*compare.Tally, error) {
	kinds, err := loadCatalog()
	if err != nil {
		return nil, err
	}
	tally := &compare.Tally{Subject: "API requests", Known: known}
	for i := range uint64(config.Sequences) {
		if err := runSequence(ctx, real, newGenerator(kinds, config.Seed+i), tally, config); err != nil {
			return nil, err
		}
	}
	return tally, nil
}

func runSequence(ctx context.Context, server Server, g *generator, tally *compare.Tally, config Config) error {
	real, simulated := &side{Server: server, labels: map[string]int{}}, &side{Server: simulatedServer(), labels: map[string]int{}}
	for i := range config.Length {
		request := g.next()
		theirs, err := real.send(ctx, request)
		if err != nil {
			return err
		}
		ours, err := simulated.send(ctx, request)
		if err != nil {
			return err
		}
		differences := compare.Differences(real.facts(theirs), simulated.facts(ours))
		place := fmt.Sprintf("%s, request %d: %s %s %s %s", g.name, i, request.Method, request.Path, request.ContentType, request.Body)
		place += snapshotMark(real.steps)
		if real.onlyOwnersChanged() || simulated.onlyOwnersChanged() {
			place += " " + onlyOwners
		}
		if report := tally.Count(place, differences); report != "" {
			file := filepath.Join(config.Folder, g.name+".json")
			_, _ = fmt.Fprintf(config.Out, "%s  recorded in %s\n", report, file)
			return record(file, g.name, real.steps)
		}
		// Once the stores may differ, later answers prove nothing.
		if len(differences) > 0 && (theirs.wrote() || ours.wrote()) {
			return nil
		}
		g.observe(i, ours)
	}
	return nil
}

func (s step) wrote() bool {
	return s.Method != http.MethodGet && s.Status < http.StatusBadRequest && !strings.Contains(s.Path+string(s.Body), "dryRun")
}

// observe keeps track of the object, well enough that most requests find it as they expect.
func (g *generator) observe(index int, answer step) {
	switch {
	case answer.Status == http.StatusNotFound:
		g.stored = nil
	case answer.wrote() && answer.Response["kind"] == g.Object["kind"]:
		g.stored, g.written = answer.Response, append(g.written, index)
	case answer.wrote():
		g.stored = nil
	}
}

// record saves the last step, after the writes that led to it, for sim/apiserver/testdata.
func record(file, name string, steps []step) error {
	var kept []step
	var indexes []int
	for i, s := range steps {
		if !s.wrote() && i < len(steps)-1 {
			continue
		}
		s.Body = reference.ReplaceAllFunc(s.Body, func(match []byte) []byte {
			what, index := referent(string(match))
			return fmt.Appendf(nil, "$%s(%d)", what, slices.Index(indexes, index))
		})
		kept, indexes = append(kept, s), append(indexes, i)
	}
	data, err := json.Marshal([]object{{"name": name, "steps": kept}})
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// Package requests sends the same random API requests to a real server and to the simulator's,
// and compares status, warnings and body.
package requests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/dev/fidelity/apicases"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/sim/apiserver"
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

// simulatedServer has the feature gate that every simulated cluster has.
func simulatedServer() apicases.Server {
	return apicases.Simulated(apiserver.MutableCSINodeAllocatableCount)
}

// Run compares the simulator with a real server that has no controllers, and has MutableCSINodeAllocatableCount on.
func Run(ctx context.Context, real apicases.Server, config Config) (*compare.Tally, error) {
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

func runSequence(ctx context.Context, server apicases.Server, g *generator, tally *compare.Tally, config Config) error {
	real, simulated := newConversation(server), newConversation(simulatedServer())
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
		if real.onlyManagedTimesChanged() || simulated.onlyManagedTimesChanged() {
			place += " " + onlyManagedTimes
		}
		if theirs.Status == http.StatusNotFound {
			place += " " + notFound
		}
		if report := tally.Count(place, differences); report != "" {
			file := filepath.Join(config.Folder, g.name+".json")
			_, _ = fmt.Fprintf(config.Out, "%s  recorded in %s\n", report, file)
			return saveCase(file, real.steps)
		}
		// After a write that was answered differently the stored objects may differ, so later answers would prove
		// nothing.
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

// observe tracks the stored object, closely enough that most later requests are valid for it.
func (g *generator) observe(index int, answer step) {
	switch {
	case answer.Status == http.StatusNotFound:
		g.stored = nil
	case answer.wrote() && answer.object["kind"] == g.Object["kind"]:
		g.stored, g.written = answer.object, append(g.written, index)
	case answer.wrote():
		g.stored = nil
	}
}

// saveCase saves the last step, after the writes that led to it, as a case for sim/apiserver/testdata.
func saveCase(file string, steps []step) error {
	found := apicases.Case{About: "A difference that make fidelity found."}
	var indexes []int
	for i, s := range steps {
		if !s.wrote() && i < len(steps)-1 {
			continue
		}
		s.Body = []byte(apicases.ReplaceReferences(string(s.Body), func(field string, step int) string {
			return fmt.Sprintf("$%s(%d)", field, slices.Index(indexes, step))
		}))
		found.Steps, indexes = append(found.Steps, s.Step), append(indexes, i)
	}
	found, err := found.Normalized()
	if err != nil {
		return err
	}
	data, err := compare.Encode(found)
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o644)
}

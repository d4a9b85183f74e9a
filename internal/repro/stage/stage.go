// Package stage writes a script in which the operations of a log fail for the same causes. Unlike package reconstruct,
// it does not follow the log line by line, so it also works for a few lines, and for the logs of modelled components.
//
// Each volume of the log is taken through its life as far as the failing operation (life.go). The cause is brought
// about just before that operation (causes.go), and lasts for as long as the log shows.
package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/repro/dump"
	"github.com/csisim/csisim/internal/triage"
)

// A script shows at most this many attempts, for this long. More would only make it slow.
const (
	MaxAttempts = 30
	MaxSpan     = 2 * time.Hour
)

const maxFailures = 6

// Script is a list of commands, each with a comment that may be empty.
type Script struct {
	Commands []record.Command
	Comments []string
	// Assumed lists what the script needs and the logs do not say.
	Assumed []string
}

// writer is a script that is being written.
type writer struct {
	Script
	dump   dump.Dump
	driver string
	nodes  []string
	// taken has the objects that have a name already.
	taken map[string]bool
	// comment is for the next command.
	comment string
}

// Write stages the failures of a story, or if it has none, the operations that succeed. Patience, from 0 up, lengthens
// the waits. It returns nil if there is nothing that it can stage.
func Write(story []triage.Failure, successes []triage.Success, d dump.Dump, patience int) *Script {
	w := &writer{dump: d, taken: map[string]bool{}}
	var volumes [][]triage.Failure
	for _, f := range story[:min(len(story), maxFailures)] {
		if !canStage(f) {
			continue
		}
		at := slices.IndexFunc(volumes, func(others []triage.Failure) bool { return f.SameObject(&others[0]) })
		if at < 0 {
			at, volumes = len(volumes), append(volumes, nil)
		}
		volumes[at] = append(volumes[at], f)
		w.driver = cmp.Or(w.driver, f.Driver)
	}
	if len(story) == 0 {
		w.succeed(successes)
	}
	for i, failures := range volumes {
		w.fail(failures, patience, i == len(volumes)-1)
	}
	if len(w.Commands) == 0 {
		return nil
	}
	if len(w.nodes) == 0 {
		w.nodes = []string{"node-1"}
	}
	w.Commands = append([]record.Command{{Words: append([]string{"nodes"}, w.nodes...)}, {Words: []string{"driver", w.driver}}}, w.Commands...)
	w.Comments = append([]string{"", ""}, w.Comments...)
	return &w.Script
}

// succeed takes one volume through the operations that succeed in a log.
func (w *writer) succeed(successes []triage.Success) {
	var v *volume
	for _, operation := range lifeOrder {
		at := slices.IndexFunc(successes, func(s triage.Success) bool { return s.Operation == operation })
		if at < 0 {
			continue
		}
		if v == nil {
			v = w.newVolume(successes[at].Objects)
		}
		v.prepare(operation)
		v.begin(operation)
		v.settle()
	}
}

// fail takes one volume through its failures. After the last volume's last one, the script explains what is stuck.
func (w *writer) fail(failures []triage.Failure, patience int, isLast bool) {
	slices.SortStableFunc(failures, func(a, b triage.Failure) int {
		return cmp.Or(slices.Index(lifeOrder, operationOf(a))-slices.Index(lifeOrder, operationOf(b)), cmp.Compare(a.First, b.First))
	})
	var objects triage.Objects
	for _, f := range failures {
		objects.Add(f.Objects)
		if f.Cause == triage.NotOnNode || f.Cause == triage.NoCSINode {
			objects.Add(triage.Objects{Node: f.Subject})
		}
	}
	v := w.newVolume(objects)
	for _, f := range failures {
		v.configure(f)
	}
	for i, f := range failures {
		undo := v.bringAbout(f)
		w.do("advance", waitFor(f, patience).String())
		if isLast && i == len(failures)-1 && !f.Recovered {
			w.do("why")
			return
		}
		for _, words := range undo {
			w.do(words...)
		}
		if f.Recovered {
			w.do("settle")
		}
	}
}

// waitFor is how long a failure must last, to be tried as often and for as long as in the log.
func waitFor(f triage.Failure, patience int) time.Duration {
	pause, longest := time.Second, 5*time.Minute
	if onNode(f.Operation) {
		pause, longest = 500*time.Millisecond, 2*time.Minute+2*time.Second
	}
	var retries time.Duration
	for range min(f.Count, MaxAttempts) - 1 {
		retries, pause = retries+pause, min(2*pause, longest)
	}
	wait := max(retries, min(f.Span(), MaxSpan)) + 400*time.Millisecond
	for i := range patience {
		wait = 2*wait + []time.Duration{2 * time.Second, 15 * time.Second, 2 * time.Minute, 3 * time.Minute}[min(i, 3)]
	}
	return wait.Round(100 * time.Millisecond)
}

func (w *writer) do(words ...string) { w.add(record.Command{Words: words}) }

func (w *writer) add(command record.Command) {
	w.Commands, w.Comments, w.comment = append(w.Commands, command), append(w.Comments, w.comment), ""
}

func (w *writer) assume(format string, arguments ...any) {
	if text := fmt.Sprintf(format, arguments...); !slices.Contains(w.Assumed, text) {
		w.Assumed = append(w.Assumed, text)
	}
}

// once reports whether this is the first call with the name.
func (w *writer) once(name string) bool {
	first := !w.taken[name]
	w.taken[name] = true
	return first
}

// split takes "namespace/name" apart. What is missing or invalid is "".
func split(key string) (namespace, name string) {
	if before, after, ok := strings.Cut(key, "/"); ok {
		if len(validation.IsDNS1123Label(before)) == 0 {
			namespace = before
		}
		key = after
	}
	return namespace, apply.ValidOr(key, "")
}

// name returns a logged name, or else the usual one, with a number if another object of the kind has it.
func (w *writer) name(kind, logged, usual string) string {
	stem := apply.ValidOr(logged, usual)
	name := stem
	for number := 2; w.taken[kind+"/"+name]; number++ {
		name = fmt.Sprintf("%s-%d", stem, number)
	}
	w.taken[kind+"/"+name] = true
	return name
}

func (w *writer) addNode(name string) {
	if !slices.Contains(w.nodes, name) {
		w.nodes = append(w.nodes, name)
	}
}

func (w *writer) chooseDriver(logged string) {
	w.driver = cmp.Or(w.driver, logged)
	if w.driver == "" || (driver.MockConfig{Name: w.driver}).Validate() != nil {
		w.driver = "mock.csi.io"
		w.assume("the driver's name")
	}
	w.assume("the driver's capabilities: those of the mock")
}

// Package pasted finds Kubernetes objects in text that was copied from a terminal or a bug report: YAML, JSON, and the
// output of "kubectl describe" and "kubectl get", with prompts and prose between them.
//
// Each form is first turned into a tree with the field names of the API, and the tree then into a typed object.
// Most forms show only a part of an object, so annotations record which part.
package pasted

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/partial"
	"github.com/csisim/csisim/internal/triage"
)

// The limits are those of manifests. A line holds about one field.
const (
	maxObjects = 100_000
	maxEntries = 2_000_000
	maxDepth   = 100
)

// File is a text and the name by which to refer to it.
type File struct {
	Name string
	Data []byte
}

// Paste is what some files hold.
type Paste struct {
	// Objects are in today's API versions, with one for all views of the same object. They have no credentials, and
	// need not be valid. An empty name or namespace is one that the text does not show.
	Objects []manifest.Object
	// Log is what the other lines say, or nil if none of them is from a log.
	Log *triage.Report
	// Notes say what could not be read or does not fit together, as "FILE:LINE: cause".
	Notes []string
	// HasState is false if the objects are only manifests, which say nothing of what happened to them.
	HasState bool

	credentials credential.Set
}

// Read fails only if the files exceed a limit.
func Read(files ...File) (*Paste, error) {
	paste := &Paste{}
	var views []view
	var rest []*bytes.Buffer
	listsClasses := false
	for _, file := range files {
		r := reader{file: file.Name}
		if err := r.read(file.Data); err != nil {
			return nil, err
		}
		views = append(views, r.views...)
		if len(views) > maxObjects {
			return nil, fmt.Errorf("%s:%d: more objects than the limit of %d", file.Name, views[maxObjects].line, maxObjects)
		}
		paste.Notes = append(paste.Notes, r.notes...)
		rest, listsClasses = append(rest, &r.rest), listsClasses || r.listsClasses
	}
	// Merging may drop a view, whose credentials a message may quote.
	for i := range views {
		views[i].object = paste.credentials.Object(views[i].object)
	}
	anchorAges(views)
	merged, notes := merge(views)
	paste.Notes = slices.Concat(paste.Notes, notes, unlistedClasses(merged, listsClasses))
	paste.HasState = slices.ContainsFunc(merged, func(v view) bool { return v.form != manifestForm })
	paste.Log = readLog(rest, paste.HasState)
	if paste.Log != nil {
		var objects []runtime.Object
		for _, v := range merged {
			objects = append(objects, v.object)
		}
		paste.Log.NoteObjects(objects)
	}
	for _, v := range append(merged, loggedEvents(paste.Log, merged)...) {
		paste.Objects = append(paste.Objects, v.finished())
	}
	return paste, nil
}

// Strip removes the credentials from a text that quotes the paste, such as the message of an Event.
func (p *Paste) Strip(text string) string { return p.credentials.Text(text) }

// finished gives the object with its annotations.
func (v view) finished() manifest.Object {
	meta := v.object.(metav1.Object)
	annotate := func(key, value string) {
		annotations := map[string]string{key: value}
		maps.Copy(annotations, meta.GetAnnotations())
		meta.SetAnnotations(annotations)
	}
	if v.form != wholeForm {
		annotate(partial.FormKey, partialForms[v.form])
		if len(v.shown) > 0 {
			annotate(partial.ShownKey, strings.Join(slices.Compact(slices.Sorted(slices.Values(v.shown))), ","))
		}
	} else if !v.listed {
		annotate(partial.PickedKey, "true")
	}
	data, _ := json.Marshal(v.object) // API types always marshal.
	return manifest.Object{Object: v.object, File: v.file, Line: v.line, JSON: data}
}

// reader reads one file.
type reader struct {
	file  string
	views []view
	notes []string
	// rest has the lines that are no part of an object.
	rest bytes.Buffer

	// command is the one whose output is being read.
	command command
	// subject is the object whose description the next rows of Events belong to.
	subject reference
	// header is that of the table whose rows are being read.
	header *header
	// messages are those of Events that stand without the other columns.
	messages []line
	// listsClasses is set if the file has the table of all StorageClasses.
	listsClasses bool
	// entries counts the fields in flow style, of which a line can have any number.
	entries int
	// anchored counts the YAML documents with anchors.
	anchored int
}

func (r *reader) notef(line int, format string, arguments ...any) {
	r.notes = append(r.notes, fmt.Sprintf("%s:%d: %s", r.file, line, fmt.Sprintf(format, arguments...)))
}

func (r *reader) read(data []byte) error {
	content, err := decode(data)
	if err != nil {
		return fmt.Errorf("%s:1: %w", r.file, err)
	}
	if r.readManifests(content, 0) {
		return nil
	}
	lines := splitLines(content)
	for len(lines) > 0 && len(r.views) <= maxObjects {
		used := r.readBlock(lines)
		if r.entries > maxEntries {
			return fmt.Errorf("%s:%d: more fields and list items than the limit of %d for a file; split it into several",
				r.file, lines[0].number, maxEntries)
		}
		if used == 0 {
			used = 1
			r.noteMessage(lines)
			r.skip(lines[0])
		}
		lines = lines[used:]
	}
	r.addMessages()
	return nil
}

// readBlock reads whatever starts at the first line, and returns the number of its lines.
func (r *reader) readBlock(lines []line) int {
	switch first := lines[0]; {
	case first.role == commandLine:
		r.command, r.subject, r.header = parseCommand(first.text), reference{}, nil
		r.rest.WriteString(first.text + "\n")
		return 1
	case first.role == cutLine && r.header != nil && r.header.table != nil && r.header.table.kind == classKind:
		r.listsClasses = false
		return 1
	case first.role == cutLine, first.role == textLine && eventsHeading.MatchString(first.text):
		return 1
	case first.role != textLine:
		return 0
	}
	for _, read := range []func([]line) int{r.readEvent, r.readHeader, r.readRow, r.readJSON, r.readDescription, r.readYAML} {
		if used := read(lines); used > 0 {
			r.command.answered = true
			return used
		}
	}
	return 0
}

// skip passes over lines that are no part of an object. Any but an empty one ends the output of a command.
func (r *reader) skip(lines ...line) {
	for i, l := range lines {
		r.rest.WriteString(l.String() + "\n")
		if l.role == blankLine {
			continue
		}
		r.subject, r.header = reference{}, nil
		if r.command.answered {
			r.command = command{}
		}
		if len(lines) > 1 {
			r.noteMessage(lines[i:])
		}
	}
}

// IsPrinted reports whether an object was read from a description or a table, and not from YAML or JSON.
func IsPrinted(object manifest.Object) bool {
	form := object.Object.(metav1.Object).GetAnnotations()[partial.FormKey]
	return form == partial.Table || form == partial.Describe
}

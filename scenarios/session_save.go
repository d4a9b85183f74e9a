package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/wholefile"
	"github.com/csisim/csisim/scenarios/internal/manifest"
	"github.com/csisim/csisim/scenarios/internal/script"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const commentWidth = 116

// savedLine is a line of a saved session. Its words leave out its files, which get their names at the end.
type savedLine struct {
	script.Line
	files []savedFile
}

type savedFile struct {
	script.File
	// own files come from the session's script, and are saved as they are.
	own, secret bool
}

// splitFiles takes the files out of a command.
func splitFiles(words []string) (rest, files []string) {
	command, _ := commandNamed(words[0])
	if command.name != "apply" && command.name != "delete" {
		return words, nil
	}
	flags := flagsOf(command)
	if flags.SetOutput(io.Discard); flags.Parse(words[1:]) != nil {
		return words, nil
	}
	files, _ = flags.GetStringArray("filename") // Both commands have it.
	if command.name == "apply" {
		return words[:1], append(files, flags.Args()...)
	} else if len(files) == 0 {
		return words, nil
	}
	rest = append(words[:1:1], flags.Args()...)
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Name != "filename" {
			rest = append(rest, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return rest, files
}

func withFiles(words, files []string) []string {
	words = slices.Clone(words)
	for _, file := range files {
		if words[0] != "apply" || strings.HasPrefix(file, "-") {
			words = append(words, "-f")
		}
		words = append(words, file)
	}
	return words
}

func (s *Script) held(name string) (script.File, bool) {
	for _, file := range s.source.Files {
		if file.Name == name {
			return file, true
		}
	}
	return script.File{}, false
}

// findFiles lets a typed command name a file next to the script, if the script and the working directory have none.
func (s *Session) findFiles(words []string) []string {
	rest, files := splitFiles(words)
	for i, name := range files {
		_, held := s.script.held(name)
		_, here := os.Stat(name)
		if _, beside := os.Stat(filepath.Join(s.script.folder, name)); !held && here != nil && beside == nil {
			files[i] = filepath.Join(s.script.folder, name)
		}
	}
	return withFiles(rest, files)
}

// savedForm gives a line with the text of its files.
func savedForm(s *Script, line script.Line) ([]savedLine, error) {
	if len(line.Words) == 0 && line.Comment == "" {
		return nil, nil
	} else if len(line.Words) == 0 {
		return []savedLine{{Line: line}}, nil
	}
	rest, names := splitFiles(line.Words)
	saved := savedLine{Line: script.Line{Words: rest}}
	for _, name := range names {
		objects, err := s.manifests(name)
		if err != nil {
			return nil, err
		}
		file := savedFile{secret: slices.ContainsFunc(objects, isSecret)}
		if file.File, file.own = s.held(name); !file.own {
			if file.Data, err = textOf(objects); err != nil {
				return nil, err
			}
			file.Name = name
		}
		saved.files = append(saved.files, file)
	}
	return []savedLine{saved}, nil
}

// textOf gives the file that objects came from as it is, comments and all, if a script can and may hold it.
func textOf(objects []manifest.Object) ([]byte, error) {
	file := objects[0].File
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() &&
		!slices.ContainsFunc(objects, func(object manifest.Object) bool { return object.File != file || isSecret(object) }) {
		text, err := manifest.ReadFile(file)
		if _, unfit := script.Format(&script.Script{Files: []script.File{{Name: "a", Data: text}}}); err == nil && unfit == nil {
			return text, nil
		}
	}
	var documents [][]byte
	for _, object := range objects {
		data := object.JSON
		if isSecret(object) {
			data = applyCommand(trace.Ref{Kind: "secret", Name: object.Object.(metav1.Object).GetName()}, data).Manifests[0]
		}
		text, err := yaml.JSONToYAML(data)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// bareMove applies bare manifests. A script gets nothing for granted, so the move is saved as
// the commands that a trial run records.
func (s *Session) bareMove() move {
	m := move{place: s.script.source.File + ":1", run: func(c *Cluster) { c.apply(c.prepareFor(s.script.bare)) }}
	c := settings{}.perform(sim.Config{Quiet: true}, m.run)
	for _, step := range c.result.Trace {
		if step.Kind == trace.Note && step.Verb == "comment" {
			m.saved = append(m.saved, savedLine{Line: script.Line{Comment: step.Detail}})
		}
	}
	for _, deed := range c.record.Deeds {
		line := savedLine{Line: script.Line{Words: deed.Words}}
		for i, data := range deed.Manifests {
			text, _ := yaml.JSONToYAML(data) // It was encoded a moment ago.
			name := strings.ReplaceAll(deed.Words[i+1], "/", "-") + ".yaml"
			line.Words, line.files = deed.Words[:1], append(line.files, savedFile{File: script.File{Name: name, Data: text}})
		}
		m.saved = append(m.saved, line)
	}
	return m
}

// dumpMove loads a dump, and is saved as its apply.
func (s *Session) dumpMove() ([]move, error) {
	text, err := textOf(s.script.bare)
	file := savedFile{File: script.File{Name: "dump.yaml", Data: text}}
	saved := savedLine{Line: script.Line{Words: []string{"apply"}}, files: []savedFile{file}}
	return []move{{place: s.script.source.File + ":1", run: s.script.commands[0].run, saved: []savedLine{saved}}}, err
}

// asScript gives a mode that keeps the script private if it holds the values of Secrets.
func (s *Session) asScript() (text []byte, mode fs.FileMode, err error) {
	saved, mode := &script.Script{File: "saved"}, fs.FileMode(0o644)
	var lines []savedLine
	for _, m := range s.moves {
		lines = append(lines, m.saved...)
	}
	if !slices.ContainsFunc(lines, func(line savedLine) bool { return len(line.Words) > 0 }) {
		return nil, 0, errors.New("there is nothing to save yet")
	}
	// The script's own files come first, and so keep their names.
	for _, line := range lines {
		for _, file := range line.files {
			if file.own && !slices.ContainsFunc(saved.Files, func(other script.File) bool { return other.Name == file.Name }) {
				saved.Files = append(saved.Files, file.File)
			}
			if file.own && file.secret {
				mode = 0o600
			}
		}
	}
	for _, line := range lines {
		var names []string
		for _, file := range line.files {
			if !file.own {
				base := strings.Join(strings.Fields(filepath.Base(file.Name)), "-")
				if file.Name = strings.Trim(strings.TrimSuffix(base, filepath.Ext(base)), "./"); file.Name == "" {
					file.Name = "manifests"
				}
				file.Name = addFile(saved, file.Name, file.Data)
			}
			names = append(names, file.Name)
		}
		// Wrapping must not change what the comment reads back as.
		if wrapped := wrap(line.Comment, commentWidth); strings.ReplaceAll(wrapped, "\n", " ") == line.Comment {
			line.Comment = wrapped
		}
		saved.Lines = append(saved.Lines, script.Line{Words: withFiles(line.Words, names), Comment: line.Comment})
	}
	if recorded, ok := s.script.held(versionsFile); ok {
		saved.Files = append(saved.Files, recorded)
	}
	text, err = script.Format(saved)
	return text, mode, err
}

func (t *turn) save(arguments []string) error {
	force := slices.Contains(arguments, "--force")
	arguments = slices.DeleteFunc(arguments, func(word string) bool { return word == "--force" })
	if len(arguments) != 1 || arguments[0] == "" || strings.HasPrefix(arguments[0], "-") {
		return errors.New("usage: save FILE [--force]")
	}
	path := filepath.Clean(arguments[0])
	text, mode, err := t.asScript()
	if err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil && !force && !t.wrote(path) {
		return fmt.Errorf("%s exists; to overwrite it: save %s --force", path, script.Quote(path))
	}
	if err := wholefile.Write(path, mode, func(w io.Writer) error { _, err := w.Write(text); return err }); err != nil {
		return err
	}
	t.written[path], t.unsaved = text, false
	if slices.Contains(Bundled(), path) {
		path = "./" + path
	}
	t.sayf("saved; to replay it: csisim run %s", script.Quote(path))
	if bytes.Contains(text, []byte(strippedValue)) {
		t.sayf("note: the values of Secrets are left out")
	}
	t.tryOut(path, text)
	return nil
}

// wrote reports whether a file holds only what this session last saved there.
func (s *Session) wrote(path string) bool {
	if s.written[path] == nil {
		return false
	}
	text, err := manifest.ReadFile(path)
	return err == nil && bytes.Equal(text, s.written[path])
}

// tryOut runs a saved script as csisim run will, and warns of surprises.
func (t *turn) tryOut(path string, text []byte) {
	saved, err := Parse(path, text)
	if err != nil {
		t.sayf("note: csisim run will refuse it: %v", err)
		return
	}
	_, result := t.replay(t.ctx, nil, func(c *Cluster) {
		saved.Scenario(c)
		c.finish()
	})
	if t.ctx.Err() != nil {
		return
	}
	if !result.Passed() {
		problem, _, _ := strings.Cut(problemOf(result), "\n")
		t.sayf("note: the run will not pass: %s", problem)
	}
	if !bytes.HasPrefix(comparableText(result.Trace), comparableText(t.now.steps)) {
		t.sayf("note: its trace differs from this session's")
	}
}

// comparableText leaves out the answers of why, which name the file and line of a hold.
func comparableText(steps trace.Trace) []byte {
	var text bytes.Buffer
	steps = slices.DeleteFunc(slices.Clone(steps), func(step trace.Step) bool { return step.Kind == trace.Note && step.Verb == "why" })
	_ = steps.WriteJSON(&text) // A Buffer takes every write.
	return text.Bytes()
}

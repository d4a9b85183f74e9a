package scenarios

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/suggest"
)

//go:embed bundled/*.txtar
var bundled embed.FS

// Script is a scenario read from a file, checked and ready to run any number of times.
type Script struct {
	// Summary is the first sentence of the script's first comment.
	Summary string

	source   *syntax.Script
	folder   string
	commands []placedAction
	// bare holds the objects of bare manifests.
	bare []manifest.Object
	// recorded holds the versions that a saved failure was made with.
	recorded string
	// parsed remembers the objects of the script's files, by their text.
	parsed map[string][]manifest.Object
	// beside holds the objects that it read from other files.
	beside []manifest.Object
	// inputs holds the path of every file that was read.
	inputs []string
	// used holds the objects of each file that a command names, by that name.
	used map[string][]manifest.Object
	// named holds the objects of every file that a command names.
	named []manifest.Object
	// mentions counts the objects of the files that commands name, each time that they do.
	mentions int
	// given has the credentials that were left out when the script was saved, if this program saved it.
	given *credential.Set
	// ignored is set if a part of the script would have no effect on a run.
	ignored *ignoredText
}

// Inputs lists the files that were read for the script: the script itself, the files beside it that it
// names, and each file of a folder. A bundled scenario has none.
func (s *Script) Inputs() []string { return slices.Compact(slices.Sorted(slices.Values(s.inputs))) }

type action func(*Cluster)

type placedAction struct {
	line  int
	words []string
	run   action
}

// Bundled names the scenarios that come with csisim.
func Bundled() []string {
	files, _ := fs.Glob(bundled, "bundled/*.txtar") // The pattern is well formed.
	for i, file := range files {
		files[i] = strings.TrimSuffix(path.Base(file), ".txtar")
	}
	slices.Sort(files)
	return files
}

// BundledText gives the script of a bundled scenario, as a start for one's own.
func BundledText(name string) ([]byte, error) {
	if !slices.Contains(Bundled(), name) {
		return nil, fmt.Errorf("%s: no such bundled scenario%s", name, suggestBundled(name))
	}
	return bundled.ReadFile("bundled/" + name + ".txtar")
}

// suggestBundled also knows a scenario by the start of its name, such as lesson-09.
func suggestBundled(name string) string {
	// People leave out a lesson's zero, its number or its title.
	for _, whole := range Bundled() {
		if strings.Contains("-"+whole+"-", "-"+name+"-") || strings.HasPrefix(strings.Replace(whole, "-0", "-", 1), name+"-") {
			return fmt.Sprintf(" (did you mean %q?)", whole)
		}
	}
	return cmp.Or(suggest.DidYouMean(name, Bundled()), `; "csisim list" names those`)
}

// Load reads a bundled scenario by name, or else a script, a file of bare manifests or a
// folder of them. To read a file that has a bundled scenario's name, write ./NAME.
// Several files and folders of manifests are read as one.
func Load(name string, more ...string) (*Script, error) {
	if len(more) > 0 {
		return loadSeveral(append([]string{name}, more...))
	}
	if slices.Contains(Bundled(), name) {
		data, err := BundledText(name)
		if err != nil {
			return nil, err
		}
		return Parse(name+".txtar", data)
	}
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such file or bundled scenario%s", name, suggestBundled(name))
	case err == nil && info.IsDir():
		return loadManifests(name)
	}
	data, err := manifest.ReadFile(name)
	if err != nil {
		return nil, err
	}
	s, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	s.inputs = append(s.inputs, name)
	return s, nil
}

func loadManifests(names ...string) (*Script, error) {
	s, err := bareManifests(names[0])(manifest.Load(names...))
	if err != nil {
		return nil, err
	}
	s.inputs, err = manifest.Files(names...)
	return s, err
}

func loadSeveral(names []string) (*Script, error) {
	for _, name := range names {
		if isScriptFile(name) || slices.Contains(Bundled(), name) {
			return nil, fmt.Errorf("%s is a script, and runs alone; only manifests can be given together", name)
		}
	}
	return loadManifests(names...)
}

// isScriptFile leaves alone a pipe, which can be read only once. What cannot be read is for the manifests' reader to tell.
func isScriptFile(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, err := manifest.ReadFile(name)
	return err == nil && !syntax.IsManifest(data)
}

// Parse reads a script or bare manifests. Errors name file, line and cause. Files that the
// script does not hold are looked for next to it. A file in the script that no command uses is
// bad input to a run, but not to a Session, where a typed command may use it.
func Parse(file string, data []byte) (*Script, error) {
	if syntax.IsManifest(data) {
		return bareManifests(file)(manifest.Parse(data, manifest.Source{File: file}))
	}
	s, err := parseScript(file, data, map[string][]manifest.Object{})
	if err != nil {
		return nil, err
	}
	s.ignored = s.findIgnored()
	return s, nil
}

func parseScript(file string, data []byte, parsed map[string][]manifest.Object) (*Script, error) {
	source, err := syntax.Parse(file, data)
	if err != nil {
		return nil, err
	}
	s := &Script{source: source, folder: filepath.Dir(file), parsed: parsed, used: map[string][]manifest.Object{}}
	for _, held := range source.Files {
		if held.Name == versionsFile {
			s.recorded = string(held.Data)
		}
	}
	acts := false
	for _, line := range source.Lines {
		run := action(func(c *Cluster) { c.Say(line.Comment) })
		if len(line.Words) > 0 {
			if run, err = s.compile(line.Words); err != nil {
				var placed placedError
				if errors.As(err, &placed) {
					return nil, placed.error
				}
				return nil, fmt.Errorf("%s:%d: %w", file, line.Number, err)
			}
			acts = true
		} else if s.Summary == "" {
			s.Summary, _, _ = strings.Cut(line.Comment+" ", ". ")
		}
		s.commands = append(s.commands, placedAction{line.Number, line.Words, run})
	}
	if !acts {
		return nil, fmt.Errorf("%s:1: there are no commands and no manifests", file)
	}
	return s, nil
}

// bareManifests makes the script that applies manifests and settles.
func bareManifests(file string) func([]manifest.Object, error) (*Script, error) {
	return func(objects []manifest.Object, err error) (*Script, error) {
		if err != nil {
			return nil, err
		}
		run := func(c *Cluster) {
			c.apply(c.prepareFor(objects))
			c.Settle()
			c.sumUp()
		}
		if manifest.IsDump(objects) {
			run = func(c *Cluster) { c.explainDump(objects) }
		}
		return &Script{source: &syntax.Script{File: file}, commands: []placedAction{{line: 1, run: run}}, bare: objects}, nil
	}
}

// Scenario is the script as a function, for Run or Play or as part of a scenario in Go.
func (s *Script) Scenario(c *Cluster) {
	if s.ignored != nil {
		c.line = s.ignored.place
		c.misspeltf("%s", s.ignored.cause)
	}
	if s.given != nil {
		c.world.Credentials().TakeValuesFrom(s.given)
	}
	c.noteCredentials(s.named)
	outer := c.line
	c.recorded = cmp.Or(s.recorded, c.recorded)
	for _, command := range s.commands {
		c.line, c.words = fmt.Sprintf("%s:%d", s.source.File, command.line), command.words
		command.run(c)
	}
	c.doubtWithoutUserParts(s.recorded)
	c.line, c.words = outer, nil
}

// placedError already names the file and line at fault, which are not the command's.
type placedError struct{ error }

// manifests reads a file that a command names, once.
func (s *Script) manifests(name string) (objects []manifest.Object, err error) {
	if s.used[name] != nil {
		return s.used[name], nil
	}
	if file, held := s.source.Held(name); held {
		objects, err = s.readHeld(file)
	} else {
		objects, err = s.readBeside(name)
	}
	s.used[name], s.named = objects, append(s.named, objects...)
	return objects, err
}

func (s *Script) readHeld(file syntax.File) ([]manifest.Object, error) {
	if objects := s.parsed[string(file.Data)]; objects != nil {
		return objects, nil
	}
	objects, err := manifest.Parse(file.Data, manifest.Source{File: s.source.File, Line: file.Line})
	if err != nil {
		return nil, placedError{err}
	}
	s.parsed[string(file.Data)] = objects
	return objects, nil
}

func (s *Script) readBeside(name string) (objects []manifest.Object, err error) {
	beside := name
	if !filepath.IsAbs(name) {
		beside = filepath.Join(s.folder, name)
	}
	if _, err := os.Stat(beside); errors.Is(err, fs.ErrNotExist) {
		var held []string
		for _, file := range s.source.Files {
			held = append(held, file.Name)
		}
		return nil, fmt.Errorf("no file %q in the script or next to it%s", name, suggest.DidYouMean(name, held))
	}
	if objects, err = manifest.Load(beside); err != nil {
		return nil, placedError{err}
	}
	files, err := manifest.Files(beside)
	s.beside, s.inputs = append(s.beside, objects...), append(s.inputs, files...)
	return objects, err
}

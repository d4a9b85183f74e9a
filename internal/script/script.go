// Package script is the script language: it reads scripts and manifests, checks their commands, and runs them on a
// cluster. It also writes the scripts in which failures are saved.
//
// Each verb is one row of a table, in the command_*.go files. Package syntax splits a file into lines and words.
package script

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/script/syntax"
)

// Script is a scenario that was read from a file. It has been checked, and can run any number of times.
type Script struct {
	// Summary is the first sentence of the script's first comment.
	Summary string
	Source  *syntax.Script
	// Folder is where files that the script does not hold are looked for.
	Folder string
	// Lines has the compiled form of each line of Source.
	Lines []Line
	// Bare holds the objects if the file was manifests, and no script.
	Bare []manifest.Object
	// Overrides are the flags that were given for Bare.
	Overrides FitFlags
	// SavedWith is the list of versions if the script is a saved failure.
	SavedWith string
	// Named holds the objects of every file that a command names.
	Named []manifest.Object

	// fit holds the values of Overrides.
	fit fit.Options
	// parsed remembers the objects of the script's own files, by their text.
	parsed map[string][]manifest.Object
	// beside holds the objects that were read from other files.
	beside []manifest.Object
	// inputs holds the path of every file that was read.
	inputs []string
	// used holds the objects of each file that a command names, by that name.
	used map[string][]manifest.Object
	// mentions counts the objects of the files that commands name, each time that they do.
	mentions int
	// given has the credentials that were left out when the script was saved, if this program saved it.
	given *credential.Set
	// ignored is set if a part of the script would have no effect on a run.
	ignored *ignoredText
}

// Line is a command or a comment that is ready to run.
type Line struct {
	cluster.Place
	Run cluster.Scenario
}

// New makes a script without lines, in which commands can be compiled one by one. They may name the files of source.
func New(source *syntax.Script, folder string) *Script {
	return &Script{Source: source, Folder: folder, parsed: map[string][]manifest.Object{}, used: map[string][]manifest.Object{}}
}

// Parse reads a script, or manifests. Errors name file, line and cause. A file in the script that no
// command uses is refused only when the script runs, since at the prompt a typed command may use it.
func Parse(file string, data []byte) (*Script, error) {
	if syntax.IsManifest(data) {
		objects, err := manifest.Parse(data, manifest.Source{File: file})
		if err != nil {
			return nil, err
		}
		return ofManifests(file, objects), nil
	}
	s, err := ParseGenerated(file, data, map[string][]manifest.Object{})
	if err != nil {
		return nil, err
	}
	s.ignored = s.findIgnored()
	return s, nil
}

// ParseGenerated reads a script that csisim has written itself, and that may hold files which it does not use.
// Such scripts repeat the same manifests, so parsed remembers their objects, by their text.
func ParseGenerated(file string, data []byte, parsed map[string][]manifest.Object) (*Script, error) {
	source, err := syntax.Parse(file, data)
	if err != nil {
		return nil, err
	}
	s := New(source, filepath.Dir(file))
	s.parsed = parsed
	if versions, saved := source.Lookup(VersionsFile); saved {
		s.SavedWith = string(versions.Data)
	}
	hasCommand := false
	for _, line := range source.Lines {
		place := cluster.Place{Line: fmt.Sprintf("%s:%d", file, line.Number), Words: line.Words}
		run := cluster.Scenario(func(c *cluster.Cluster) { c.Say(line.Comment) })
		if len(line.Words) > 0 {
			hasCommand = true
			run, err = s.Compile(line.Words)
		} else if s.Summary == "" {
			s.Summary, _, _ = strings.Cut(line.Comment+" ", ". ")
		}
		if placed, ok := errors.AsType[placedError](err); ok {
			return nil, placed.error
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", place.Line, err)
		}
		s.Lines = append(s.Lines, Line{place, run})
	}
	if !hasCommand {
		return nil, fmt.Errorf("%s:1: there are no commands and no manifests", file)
	}
	return s, nil
}

// ofManifests makes the script that applies manifests and settles, or that explains a dump.
func ofManifests(file string, objects []manifest.Object) *Script {
	s := New(&syntax.Script{File: file}, "")
	run := func(c *cluster.Cluster) {
		s.ApplyBare(c)
		c.Settle()
		c.SumUp()
	}
	if manifest.IsDump(objects) {
		run = func(c *cluster.Cluster) { c.ExplainDump(objects) }
	}
	s.Lines, s.Bare = []Line{{s.Top(), run}}, objects
	return s
}

// Top is the place of whatever is done for the file as a whole.
func (s *Script) Top() cluster.Place { return cluster.Place{Line: s.Source.File + ":1"} }

// Scenario runs the script.
func (s *Script) Scenario(c *cluster.Cluster) {
	if s.ignored != nil {
		c.InvalidAt(s.ignored.place, "%s", s.ignored.cause)
	}
	if s.given != nil {
		c.World.Credentials().TakeValuesFrom(s.given)
	}
	c.NoteCredentials(s.Named)
	c.SavedWith = cmp.Or(s.SavedWith, c.SavedWith)
	outer := c.Place.Line
	for _, line := range s.Lines {
		c.Place = line.Place
		line.Run(c)
	}
	s.doubtWithoutUserParts(c)
	c.Place = cluster.Place{Line: outer}
}

// Run runs a command that was recorded, or that a search has chosen.
func Run(c *cluster.Cluster, command record.Command) {
	c.Place = cluster.Place{Line: "schedule", Words: command.Words}
	for _, data := range command.Manifests {
		objects, err := manifest.ParseCached(data, manifest.Source{File: c.Place.Line})
		c.Must(err)
		c.ApplyObjects(objects)
	}
	if command.Manifests == nil {
		run, err := new(Script).Compile(command.Words)
		c.Must(err)
		run(c)
	}
}

// Inputs lists the files that were read for the script: the script itself, the files beside it that it
// names, and each file of a folder. A bundled scenario has none.
func (s *Script) Inputs() []string { return slices.Compact(slices.Sorted(slices.Values(s.inputs))) }

// Digest changes if any manifest that the script does not hold itself has changed.
func (s *Script) Digest() string {
	sum := sha256.New()
	for _, object := range slices.Concat(s.Bare, s.beside) {
		sum.Write(object.JSON)
	}
	return string(sum.Sum(nil))
}

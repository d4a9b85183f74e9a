package scenarios

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// versionsFile is the file of a script that marks it as a saved failure.
const versionsFile = "versions"

var versions = sync.OnceValue(func() string {
	var text strings.Builder
	for _, part := range version.All() {
		fmt.Fprintln(&text, part.Name, part.Version)
	}
	return text.String()
})

// changedVersions names the parts that were different when a failure was saved.
func changedVersions(recorded string) (text string) {
	for _, part := range version.All() {
		for line := range strings.Lines(recorded) {
			if was, ok := strings.CutPrefix(strings.TrimSpace(line), part.Name+" "); ok && was != part.Version {
				text += fmt.Sprintf("\nit was saved with %s %s, and this is %s", part.Name, was, part.Version)
			}
		}
	}
	return text
}

// savedScript writes a failure of this run, without the run's credentials.
func (c *Cluster) savedScript(finding trace.Finding, commands []record.Command) ([]byte, error) {
	paragraphs, parts := []string{headlineOf(finding)}, c.userParts()
	if len(parts) > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("A replay needs the %s. %s", strings.Join(parts, " and the "), c.givenObjects()))
	}
	text, err := commentedScript(c.world.Credentials(), paragraphs, commands, make([]string, len(commands)))
	// The script ends with its list of versions.
	for _, part := range parts {
		text = fmt.Appendln(text, needsPrefix+part)
	}
	return text, err
}

// needsPrefix starts a line of the versions file that names one of the userParts.
const needsPrefix = "needs "

// userParts names the drivers and controllers of the cluster that a script cannot set up.
func (c *Cluster) userParts() (parts []string) {
	for _, d := range c.drivers {
		if d.mock == nil {
			parts = append(parts, "driver "+d.name)
		}
	}
	for _, controller := range c.controllers {
		parts = append(parts, "controller "+controller.name)
	}
	return parts
}

// doubtWithoutUserParts keeps a saved failure from passing just because a mock, or nothing, stood in for the code that failed.
func (c *Cluster) doubtWithoutUserParts(recorded string) {
	// A scenario under the script sets up its own parts, perhaps later.
	if c.follower != nil {
		return
	}
	for line := range strings.Lines(recorded) {
		if part, ok := strings.CutPrefix(strings.TrimSpace(line), needsPrefix); ok && !slices.Contains(c.userParts(), part) {
			c.doubts = append(c.doubts, fmt.Sprintf("The failure was found with the %s, which this run did not have. "+
				"Replay it with the Go test that saved it, or give a driver with --endpoint.", part))
		}
	}
}

// readBack reads a script that savedScript wrote, and lets it use this run's credentials.
func (c *Cluster) readBack(text []byte) (*Script, error) {
	saved, err := Parse("saved", text)
	if err != nil {
		return nil, err
	}
	saved.given = c.world.Credentials()
	return saved, nil
}

func headlineOf(finding trace.Finding) string {
	if finding.Check == logCheck {
		return logHeadline(finding)
	}
	headline, _, _ := strings.Cut(finding.String(), "\n")
	return headline
}

// commentedScript starts with some paragraphs, and puts each comment before its command. Empty ones are left out.
func commentedScript(known *credential.Set, paragraphs []string, commands []record.Command, comments []string) ([]byte, error) {
	commands, lacking := withoutCredentials(known, commands)
	saved := &syntax.Script{File: "saved"}
	comment := func(text string) {
		if text != "" {
			saved.Lines = append(saved.Lines, syntax.Line{Comment: wrap(known.Text(text), 116)})
		}
	}
	for _, paragraph := range append(paragraphs, lacking) {
		comment(paragraph)
	}
	// A scenario in Go may fail with no help at all, but a script needs a command.
	if len(commands) == 0 {
		commands, comments = []record.Command{{Words: []string{"settle"}}}, []string{""}
	}
	for n, command := range commands {
		comment(comments[n])
		words := slices.Clone(command.Words)
		for i, data := range command.Manifests {
			text, err := yaml.JSONToYAML(data)
			if err != nil {
				return nil, err
			}
			words[i+1] = addFile(saved, strings.ReplaceAll(words[i+1], "/", "-"), text)
		}
		saved.Lines = append(saved.Lines, syntax.Line{Words: words})
	}
	saved.Files = append(saved.Files, syntax.File{Name: versionsFile, Data: []byte(versions())})
	return syntax.Format(saved)
}

// addFile gives the name under which a script holds a text.
func addFile(saved *syntax.Script, stem string, text []byte) string {
	name := stem + ".yaml"
	for number := 2; ; number++ {
		at := slices.IndexFunc(saved.Files, func(file syntax.File) bool { return file.Name == name })
		if at < 0 {
			saved.Files = append(saved.Files, syntax.File{Name: name, Data: text})
		}
		if at < 0 || bytes.Equal(saved.Files[at].Data, text) {
			return name
		}
		name = fmt.Sprintf("%s-%d.yaml", stem, number)
	}
}

func wrap(text string, width int) string {
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		if last := &lines[len(lines)-1]; *last == "" || len(*last)+len(word) < width {
			*last = strings.TrimSpace(*last + " " + word)
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

package script

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/deploy"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// VersionsFile is the file of a script that marks it as a saved failure.
const VersionsFile = "versions"

// SaveFailure writes commands as the saved failure of a run, without the run's credentials.
func SaveFailure(c *cluster.Cluster, finding trace.Finding, commands []record.Command, comments ...string) ([]byte, error) {
	paragraphs, parts := append([]string{headlineOf(finding)}, comments...), c.UserParts()
	if len(parts) > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("A replay needs the %s. %s", strings.Join(parts, " and the "), givenObjects(c)))
	}
	commands = withRelease(c.ChosenRelease(), commands)
	text, err := Format(c.World.Credentials(), paragraphs, commands, make([]string, len(commands)))
	// The script ends with its list of versions.
	for _, part := range parts {
		text = fmt.Appendln(text, needsPrefix+part)
	}
	return text, err
}

// withRelease makes the release the first command, because a flag or an option that chose it is no action of the run.
func withRelease(chosen release.Release, commands []record.Command) []record.Command {
	if chosen == "" {
		return commands
	}
	first := record.Command{Words: []string{"kubernetes", string(chosen)}}
	others := slices.DeleteFunc(slices.Clone(commands), func(c record.Command) bool { return slices.Equal(c.Words, first.Words) })
	return append([]record.Command{first}, others...)
}

// needsPrefix starts a line of the versions file that names a driver or controller of the user's.
const needsPrefix = "needs "

func headlineOf(finding trace.Finding) string {
	if finding.Check == audit.Log {
		line, _, _ := strings.Cut(finding.Message, "\n")
		return fmt.Sprintf("%s logs: %s", finding.Blame, line)
	}
	headline, _, _ := strings.Cut(finding.String(), "\n")
	return headline
}

// givenObjects names the objects that a run got from --class, which its saved script does not hold.
func givenObjects(c *cluster.Cluster) (comment string) {
	var given []string
	installation, _ := deploy.Read(c.Host().Given()) // The run has read them without an error.
	if installation.Found() {
		given = append(given, "the driver's sidecars")
	}
	for _, object := range installation.Rest {
		given = append(given, object.GetObjectKind().GroupVersionKind().Kind+" "+object.Object.(metav1.Object).GetName())
	}
	if len(given) == 0 {
		return ""
	}
	return "It needs the same --class too, which had " + strings.Join(given, ", ") + "."
}

// doubtWithoutUserParts keeps a saved failure from passing just because a mock, or nothing, stood in for the code that failed.
func (s *Script) doubtWithoutUserParts(c *cluster.Cluster) {
	// A scenario under the script sets up its own parts, perhaps later.
	if c.Caller() != cluster.PlainScenario {
		return
	}
	for line := range strings.Lines(s.SavedWith) {
		if part, ok := strings.CutPrefix(strings.TrimSpace(line), needsPrefix); ok && !slices.Contains(c.UserParts(), part) {
			c.Doubt(fmt.Sprintf("The failure was found with the %s, which this run did not have. "+
				"Replay it with the Go test that saved it, or give a driver with --endpoint.", part))
		}
	}
}

// ReadBack reads what SaveFailure wrote for a run, and lets it use that run's credentials.
func ReadBack(c *cluster.Cluster, text []byte) (*Script, error) {
	saved, err := Parse("saved", text)
	if err != nil {
		return nil, err
	}
	saved.given = c.World.Credentials()
	return saved, nil
}

// Format writes commands as a script, without their credentials. It starts with some paragraphs, and puts each comment before its command. Empty ones are left out.
func Format(known *credential.Set, paragraphs []string, commands []record.Command, comments []string) ([]byte, error) {
	commands, lacking := withoutCredentials(known, commands)
	saved := &syntax.Script{File: "saved"}
	comment := func(text string) {
		if text != "" {
			saved.Lines = append(saved.Lines, syntax.Line{Comment: Wrap(known.Text(text), 116)})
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
			words[i+1] = AddFile(saved, strings.ReplaceAll(words[i+1], "/", "-"), text)
		}
		saved.Lines = append(saved.Lines, syntax.Line{Words: words})
	}
	saved.Files = append(saved.Files, syntax.File{Name: VersionsFile, Data: []byte(version.List())})
	return syntax.Format(saved)
}

// AddFile gives the name under which a script holds a text.
func AddFile(saved *syntax.Script, stem string, text []byte) string {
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

// Wrap breaks a paragraph into lines.
func Wrap(text string, width int) string {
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

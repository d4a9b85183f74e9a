package script

import (
	"fmt"
	"slices"
	"strings"
)

// ignoredText is a part of a script that no run would read. It often holds the script's checks, and
// so a run without it would pass for no reason.
type ignoredText struct{ place, cause string }

// findIgnored looks for a file that no command uses, and for a command that was added at the end of a
// saved failure, where it is part of the list of versions.
func (s *Script) findIgnored() *ignoredText {
	at := func(line int, format string, args ...any) *ignoredText {
		return &ignoredText{fmt.Sprintf("%s:%d", s.Source.File, line), fmt.Sprintf(format, args...)}
	}
	for _, file := range s.Source.Files {
		if s.used[file.Name] != nil {
			continue
		}
		command, line := firstCommand(string(file.Data))
		switch {
		case file.Name == VersionsFile && command != "":
			return at(file.Line+line, "this %q is part of the file %q, and would not run; move it above the first file", command, file.Name)
		case file.Name == VersionsFile:
		case command != "":
			return at(file.Line, "this line starts a file named %q, which no command uses, so the %q below it would not run; "+
				"start a comment with #", file.Name, command)
		default:
			return at(file.Line, "no command uses the file %q; apply it, or remove it", file.Name)
		}
	}
	return nil
}

// firstCommand finds the first line of a text that starts with the name of a command.
func firstCommand(text string) (name string, number int) {
	for line := range strings.Lines(text) {
		number++
		if first, _, _ := strings.Cut(strings.TrimSpace(line), " "); slices.Contains(Verbs(), first) {
			return first, number
		}
	}
	return "", 0
}

// Ignored says which part of the script no run would read, or gives "".
func (s *Script) Ignored() string {
	if s.ignored == nil {
		return ""
	}
	return s.ignored.place + ": " + s.ignored.cause
}

package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script"
)

const promisedWords = "testdata/promised.txt"

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	listedFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	expectation   = regexp.MustCompile("(?m)^\\| `([a-z-]+) [A-Z].*?` \\|")
)

// withFlags gives a line for a command, and one for each flag in its help.
func withFlags(command, help string) []string {
	lines := []string{command}
	for _, names := range listedFlag.FindAllStringSubmatch(help, -1) {
		for _, name := range names[1:] {
			if name != "" && name != "-h" && name != "--help" {
				lines = append(lines, command+" "+name)
			}
		}
	}
	return lines
}

func TestCommandsAndFlagsKeepTheirPromise(t *testing.T) {
	var now []string
	_, overview, _ := csisim("", "--help")
	for _, name := range listedCommand.FindAllStringSubmatch(overview, -1) {
		_, help, _ := csisim("", "help", name[1])
		now = append(now, withFlags("csisim "+name[1], help)...)
	}
	for _, section := range strings.Split(script.Reference(), "\n### ")[1:] {
		name, help, _ := strings.Cut(section, "\n")
		now = append(now, withFlags("script: "+name, help)...)
		for _, what := range expectation.FindAllStringSubmatch(help, -1) {
			now = append(now, "script: "+name+" "+what[1])
		}
	}
	now = slices.Compact(slices.Sorted(slices.Values(now)))

	text, err := os.ReadFile(promisedWords)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	gone := slices.DeleteFunc(slices.Clone(promised), func(line string) bool { return slices.Contains(now, line) })
	require.Empty(t, gone, "scripts written against a release would break")
	if *update {
		require.NoError(t, os.WriteFile(promisedWords, []byte(strings.Join(now, "\n")+"\n"), 0o644))
		return
	}
	assert.Equal(t, promised, now, `a new command or flag is a promise: if it is meant, run "make api"`)
}

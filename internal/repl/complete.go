package repl

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/script/syntax"
)

// Complete gives the words that could finish the last word of a line, in order. One that is
// only the start of a word, such as a folder, ends in a slash.
func (s *Session) Complete(line string) []string {
	start := strings.LastIndexByte(line, ' ') + 1
	word := line[start:]
	found := slices.DeleteFunc(s.candidates(strings.Fields(line[:start]), word), func(candidate string) bool {
		// A name that needs quotes might steer the terminal too.
		return !strings.HasPrefix(candidate, word) || syntax.Quote(candidate) != candidate
	})
	slices.Sort(found)
	return slices.Compact(found)
}

func (s *Session) candidates(before []string, word string) []string {
	if len(before) == 0 || len(before) == 1 && before[0] == "help" {
		return namesAtPrompt()
	}
	usage, flags, ok := script.Syntax(before[0])
	switch {
	case before[0] == "save" && strings.HasPrefix(word, "-"):
		return []string{"--force"}
	case before[0] == "save":
		return filesStarting(word)
	case before[0] == "verbose":
		return []string{"on", "off"}
	case !ok:
		return nil
	}
	if strings.HasPrefix(word, "-") {
		var words []string
		flags.VisitAll(func(flag *pflag.Flag) { words = append(words, "--"+flag.Name) })
		return words
	}
	var arguments []string
	for i := 1; i < len(before); i++ {
		flag := flags.Lookup(strings.TrimPrefix(before[i], "--"))
		if short, ok := strings.CutPrefix(before[i], "-"); ok && len(short) == 1 {
			flag = flags.ShorthandLookup(short)
		}
		if !strings.HasPrefix(before[i], "-") {
			arguments = append(arguments, before[i])
		} else if flag != nil && flag.NoOptDefVal == "" {
			i++
			if i == len(before) {
				return s.flagValues(flag.Name, word)
			}
		}
	}
	if before[0] != "expect" {
		return s.argumentValues(usage, arguments, word)
	}
	var words []string
	for _, expectation := range script.Expectations() {
		name, usage, _ := strings.Cut(expectation, " ")
		words = append(words, name)
		if len(arguments) > 0 && arguments[0] == name {
			return s.argumentValues(usage, arguments[1:], word)
		}
	}
	return words
}

func (s *Session) flagValues(flag, word string) []string {
	switch flag {
	case "filename":
		return s.argumentValues("FILE", nil, word)
	case "namespace":
		return s.namesOf("namespace")
	case "output":
		return []string{"wide", "yaml"}
	}
	return nil
}

// argumentValues reads from a usage line what comes after the given arguments.
func (s *Session) argumentValues(usage string, given []string, word string) []string {
	wanted := strings.Fields(strings.NewReplacer("[COUNT|STEP]", "STEP", "[", "", "]", "").Replace(usage))
	if at := slices.Index(wanted, "STEP"); at >= 0 {
		wanted = append(wanted[:at], "PROCESS", "VERB", "OBJECT")
	}
	at := len(given)
	if repeated := slices.IndexFunc(wanted, func(name string) bool { return strings.HasSuffix(name, "...") }); repeated >= 0 {
		at = min(at, repeated)
	}
	if at >= len(wanted) {
		return nil
	}
	switch name := strings.TrimSuffix(wanted[at], "..."); name {
	case "FILE":
		words := filesStarting(word)
		for _, file := range s.script.Source.Files {
			words = append(words, file.Name)
		}
		return words
	case "PROCESS":
		return slices.Clone(s.now.processes)
	case "VERB":
		verbs := slices.Concat(names.APIVerbs, names.CSIMethods, []string{"watch"})
		for _, step := range s.now.waiting {
			verbs = append(verbs, step.name.Verb)
		}
		return verbs
	case "METHOD":
		return slices.Clone(names.CSIMethods)
	case "CHECK":
		var words []string
		for _, check := range audit.TraceChecks() {
			words = append(words, check.Name)
		}
		return words
	case "CLAIM":
		return s.namesOf("pvc")
	case "NODE", "NAME":
		return slices.Clone(s.now.nodes)
	case "OBJECT", "KIND/NAME", "node/NAME":
		if len(given) > 0 && wanted[0] == wanted[at] && slices.Contains(s.now.kinds, given[0]) {
			return s.namesOf(given[0])
		} else if !strings.Contains(word, "/") {
			return slices.Clone(s.now.kinds)
		}
		objects := slices.Clone(s.now.objects)
		for _, step := range s.now.waiting {
			objects = append(objects, step.name.Object.String())
		}
		return objects
	default:
		if name == strings.ToLower(name) {
			return strings.Split(name, "|")
		}
		return nil
	}
}

func (s *Session) namesOf(kind string) (words []string) {
	for _, object := range s.now.objects {
		if strings.HasPrefix(object, kind+"/") {
			words = append(words, object[strings.LastIndexByte(object, '/')+1:])
		}
	}
	return words
}

func filesStarting(word string) (words []string) {
	folder, start := filepath.Split(word)
	entries, _ := os.ReadDir(filepath.Clean(folder)) // What cannot be read is not offered.
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		if start != "" || !strings.HasPrefix(name, ".") {
			words = append(words, folder+name)
		}
	}
	return words
}

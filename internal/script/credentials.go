package script

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// withoutCredentials gives commands as a script may hold them, and a comment that says what they then lack.
func withoutCredentials(known *credential.Set, commands []record.Command) (stripped []record.Command, comment string) {
	var lacking []string
	note := func(object string, keys []string) {
		if text := fmt.Sprintf("%s (%s)", object, strings.Join(keys, ", ")); len(keys) > 0 && !slices.Contains(lacking, text) {
			lacking = append(lacking, text)
		}
	}
	for _, command := range commands {
		saved := record.Command{Words: StripWords(known, command.Words)}
		for i, data := range command.Manifests {
			data = known.Manifest(data)
			saved.Manifests = append(saved.Manifests, data)
			_, missing := new(credential.Set).Restore(data)
			note(command.Words[i+1], missing)
		}
		if ref, patch, ok := patchIn(saved.Words); ok {
			_, missing := new(credential.Set).RestorePatch(ref, patch)
			note(ref.String(), missing)
		}
		stripped = append(stripped, saved)
	}
	if len(lacking) > 0 {
		comment = fmt.Sprintf("Credentials are left out of %s. A mock does not need them. For a real driver, %s.",
			strings.Join(lacking, ", "), cluster.HowToGiveCredentials)
	}
	return stripped, comment
}

// parsedFlags reads the flags of a command that has been compiled, and the first object that it names.
func parsedFlags(words []string) (*pflag.FlagSet, trace.Ref) {
	command, _ := commandNamed(words[0])
	flags := command.flags()
	_ = flags.Parse(words[1:])
	reference := flags.Arg(0)
	if !strings.Contains(reference, "/") && flags.NArg() > 1 {
		reference += "/" + flags.Arg(1)
	}
	ref, _ := tracedata.ParseRef(reference)
	namespace, _ := flags.GetString("namespace")
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	return flags, ref
}

// patchIn gives the object of a patch command, and its patch as JSON. That is nil if the patch cannot be read.
func patchIn(words []string) (ref trace.Ref, patch []byte, ok bool) {
	if words[0] != "patch" {
		return ref, nil, false
	}
	flags, ref := parsedFlags(words)
	text, _ := flags.GetString("patch")
	patch, _ = manifest.PatchToJSON([]byte(text))
	return ref, patch, true
}

// StripWords gives a command without its credentials.
func StripWords(known *credential.Set, words []string) []string {
	if len(words) < 2 {
		return words
	}
	words = slices.Clone(words)
	if command, _ := commandNamed(words[0]); command.strip != nil {
		command.strip(known, words)
	}
	return words
}

// editFlag changes the value of a flag, which is a word of its own or the end of one.
func editFlag(words []string, name string, edit func(string) string) {
	flags, _ := parsedFlags(words)
	value, _ := flags.GetString(name)
	for i, word := range words {
		if start, ok := strings.CutSuffix(word, value); ok && value != "" && i > 0 && (start == "" || start[0] == '-') {
			words[i] = start + edit(value)
		}
	}
}

func stripPatch(known *credential.Set, words []string) {
	ref, patch, _ := patchIn(words)
	if stripped := known.Patch(ref, patch); patch == nil {
		editFlag(words, "patch", func(string) string { return credential.Stripped })
	} else if !slices.Equal(stripped, patch) {
		editFlag(words, "patch", func(string) string { return string(stripped) })
	}
}

func stripFail(known *credential.Set, words []string) { editFlag(words, "message", known.Answer) }

func stripWait(known *credential.Set, words []string) {
	_, ref := parsedFlags(words)
	editFlag(words, "for", func(condition string) string {
		path, want, isField := strings.Cut(condition, "}=")
		if !isField {
			return condition
		}
		return path + "}=" + known.Expected(ref, path, want)
	})
}

func stripMetadata(known *credential.Set, words []string) {
	for i, word := range words {
		key, value, sets := strings.Cut(word, "=")
		if !sets || strings.HasPrefix(key, "-") {
			continue
		}
		value = known.Text(value)
		if words[0] == "label" {
			// A label cannot have stars.
			value = strings.ReplaceAll(value, credential.Stripped, strings.Trim(credential.Stripped, "*"))
		}
		words[i] = key + "=" + value
	}
}

func stripExpect(known *credential.Set, words []string) {
	what, arguments := words[1], words[2:]
	if what == "field" && len(arguments) == 3 {
		ref, _ := tracedata.ParseRef(arguments[0])
		arguments[2] = known.Expected(ref, arguments[1], arguments[2])
	}
	takesPatterns := slices.ContainsFunc(expectations, func(e expectation) bool {
		return strings.HasPrefix(e.usage, what+" ") && strings.Contains(e.usage, "REGEXP")
	})
	for i, pattern := range arguments {
		if stripped := known.Known(pattern); takesPatterns && i > 0 && stripped != pattern {
			arguments[i] = strings.ReplaceAll(stripped, credential.Stripped, regexp.QuoteMeta(credential.Stripped))
		}
	}
}

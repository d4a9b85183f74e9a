package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// The engine keeps credentials out of the trace. This file keeps them out of results and saved scripts, and puts
// them back when a saved script runs.

// noteCredentials learns those of some manifests before any is written, since a refusal may quote one.
func (c *Cluster) noteCredentials(objects []manifest.Object) {
	for _, object := range objects {
		c.world.Credentials().Object(object.Object)
	}
}

// hideCredentials strips the result of a run that is over.
func (c *Cluster) hideCredentials() {
	if c.world == nil {
		return
	}
	known, result := c.world.Credentials(), c.result
	known.Earlier(result.Trace)
	for i, failure := range result.Failures {
		result.Failures[i] = known.Answer(failure)
	}
	for i, finding := range result.Findings {
		message := known.Text(finding.Message)
		result.Findings[i].Message, result.Findings[i].Cause = message, known.Text(finding.Cause)
		if chain, explained := c.chains[finding.Message]; explained {
			c.chains[message] = known.Text(chain)
		}
	}
	for _, err := range []*error{&result.BadInput, &result.Undecided, &c.gaveUp} {
		if *err == nil {
			continue
		}
		if text := known.Answer((*err).Error()); text != (*err).Error() {
			*err = errors.New(text)
		}
	}
}

// withCredentials puts back into a saved manifest the values that the run has been given.
func (c *Cluster) withCredentials(object manifest.Object, ref trace.Ref) manifest.Object {
	restored, missing := c.world.Credentials().Restore(object.JSON)
	c.needCredentials(fmt.Sprintf("%s:%d", object.File, object.Line), ref, missing)
	if slices.Equal(restored, object.JSON) {
		return object
	}
	parsed, err := manifest.Parse(restored, manifest.Source{File: object.File, Line: object.Line - 1})
	c.must(err)
	object.Object, object.JSON = parsed[0].Object, restored
	return object
}

// needCredentials refuses to send placeholders to a real driver, which might lock the account.
func (c *Cluster) needCredentials(place string, ref trace.Ref, missing []string) {
	// The scenario under a script applies its own objects.
	if len(missing) > 0 && c.endpoint != nil && !c.overlaid {
		c.endpoint.refuse(c, place, "%s was saved without its values of %s, which a real driver needs: %s",
			ref, strings.Join(missing, ", "), howToGive)
	}
}

const howToGive = "give the real Secrets and classes with --class FILE, or write each value in the place of its " + credential.Stripped

// withoutCredentials gives commands as a script may hold them, and a comment that says what they then lack.
func withoutCredentials(known *credential.Set, commands []record.Command) (stripped []record.Command, comment string) {
	var lacking []string
	note := func(object string, keys []string) {
		if text := fmt.Sprintf("%s (%s)", object, strings.Join(keys, ", ")); len(keys) > 0 && !slices.Contains(lacking, text) {
			lacking = append(lacking, text)
		}
	}
	for _, command := range commands {
		saved := record.Command{Words: stripWords(known, command.Words)}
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
			strings.Join(lacking, ", "), howToGive)
	}
	return stripped, comment
}

// givenObjects names the objects that a run got from --class, which its saved script does not hold.
func (c *Cluster) givenObjects() (comment string) {
	if c.endpoint == nil || len(c.endpoint.objects) == 0 {
		return ""
	}
	var names []string
	for _, object := range c.endpoint.objects {
		names = append(names, object.GetObjectKind().GroupVersionKind().Kind+" "+object.Object.(metav1.Object).GetName())
	}
	return "It needs the same --class too, which had " + strings.Join(names, ", ") + "."
}

// parsedFlags reads the flags of a command that has been compiled, and the first object that it names.
func parsedFlags(words []string) (*pflag.FlagSet, trace.Ref) {
	command, _ := commandNamed(words[0])
	flags := flagsOf(command)
	flags.SetOutput(io.Discard)
	_ = flags.Parse(words[1:])
	reference := flags.Arg(0)
	if !strings.Contains(reference, "/") && flags.NArg() > 1 {
		reference += "/" + flags.Arg(1)
	}
	ref, _ := trace.ParseRef(reference)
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

// stripWords gives a command without its credentials.
func stripWords(known *credential.Set, words []string) []string {
	if len(words) < 2 {
		return words
	}
	words = slices.Clone(words)
	// A flag's value is a word of its own, or the end of one.
	editFlag := func(name string, edit func(string) string) {
		flags, _ := parsedFlags(words)
		value, _ := flags.GetString(name)
		for i, word := range words {
			if start, ok := strings.CutSuffix(word, value); ok && value != "" && i > 0 && (start == "" || start[0] == '-') {
				words[i] = start + edit(value)
			}
		}
	}
	switch words[0] {
	case "patch":
		ref, patch, _ := patchIn(words)
		if stripped := known.Patch(ref, patch); patch == nil {
			editFlag("patch", func(string) string { return credential.Stripped })
		} else if !slices.Equal(stripped, patch) {
			editFlag("patch", func(string) string { return string(stripped) })
		}
	case "fail":
		editFlag("message", known.Answer)
	case "wait":
		_, ref := parsedFlags(words)
		editFlag("for", func(condition string) string {
			path, want, isField := strings.Cut(condition, "}=")
			if !isField {
				return condition
			}
			return path + "}=" + known.Expected(ref, path, want)
		})
	case "expect":
		stripExpectation(known, words[1], words[2:])
	case "annotate", "label":
		for i, word := range words {
			if key, value, sets := strings.Cut(word, "="); sets && !strings.HasPrefix(key, "-") {
				words[i] = key + "=" + stripMetadata(known, words[0], value)
			}
		}
	}
	return words
}

func stripMetadata(known *credential.Set, command, value string) string {
	stripped := known.Text(value)
	if command == "label" {
		// A label cannot have stars.
		return strings.ReplaceAll(stripped, credential.Stripped, strings.Trim(credential.Stripped, "*"))
	}
	return stripped
}

func stripExpectation(known *credential.Set, what string, arguments []string) {
	if what == "field" && len(arguments) == 3 {
		ref, _ := trace.ParseRef(arguments[0])
		arguments[2] = known.Expected(ref, arguments[1], arguments[2])
	}
	if !strings.HasSuffix(what, "log") && !strings.HasSuffix(what, "event") {
		return
	}
	for i, pattern := range arguments {
		if stripped := known.Known(pattern); i > 0 && stripped != pattern {
			arguments[i] = strings.ReplaceAll(stripped, credential.Stripped, regexp.QuoteMeta(credential.Stripped))
		}
	}
}

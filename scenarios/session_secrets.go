package scenarios

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/scenarios/internal/manifest"
	"github.com/csisim/csisim/scenarios/internal/script"
)

const strippedValue = "***stripped***"

func isSecret(object manifest.Object) bool {
	_, ok := object.Object.(*corev1.Secret)
	return ok
}

func namesSecret(word string) bool {
	kind, _, _ := strings.Cut(strings.ToLower(word), "/")
	kind, _, _ = strings.Cut(kind, ".")
	return kind == "secret" || kind == "secrets"
}

// withoutSecrets gives a typed command as it may be saved: an empty line, if it only compares a Secret's value.
// The number goes into the values' stand-in, so that a patch still changes them.
func withoutSecrets(line script.Line, number int) script.Line {
	words := line.Words
	switch {
	case !slices.ContainsFunc(words, namesSecret):
	case words[0] == "expect" && words[1] == "field" && namesSecret(words[2]),
		words[0] == "wait" && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "jsonpath=") }):
		return script.Line{}
	case words[0] == "patch":
		command, _ := commandNamed("patch")
		flags := flagsOf(command)
		flags.SetOutput(io.Discard)
		_ = flags.Parse(words[1:]) // The command has been compiled.
		line.Words = append(words[:1:1], flags.Args()...)
		flags.Visit(func(flag *pflag.Flag) {
			value := flag.Value.String()
			if flag.Name == "patch" {
				var patch any
				// A bad patch fails, and is not kept.
				_ = yaml.Unmarshal([]byte(value), &patch)
				data, _ := json.Marshal(stripPatch(patch, "", fmt.Sprint(strippedValue, number)))
				value = string(data)
			}
			line.Words = append(line.Words, "--"+flag.Name, value)
		})
	}
	return line
}

// stripPatch replaces the values in a Secret's patch, or in the part of one that is at a path.
func stripPatch(patch any, path, standIn string) any {
	switch patch := patch.(type) {
	case []any:
		for _, item := range patch {
			if operation, ok := item.(map[string]any); ok && path == "" && operation["value"] != nil {
				target, _ := operation["path"].(string)
				operation["value"] = stripPatch(operation["value"], target, standIn)
			}
		}
	case map[string]any:
		for key, value := range patch {
			patch[key] = stripPatch(value, path+"/"+key, standIn)
		}
	case string:
		if strings.HasPrefix(path, "/data/") {
			return base64.StdEncoding.EncodeToString([]byte(standIn))
		} else if strings.HasPrefix(path, "/stringData/") {
			return standIn
		}
	}
	return patch
}

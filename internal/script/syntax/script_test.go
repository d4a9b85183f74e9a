package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const example = `# The provisioner dies
# too early.

# Second paragraph.
apply claim.yaml
expect log 'a b' # dropped

-- claim.yaml --
kind: Pod
# kept
-- empty --
-- last.json --
{}
`

func TestParse(t *testing.T) {
	want := &Script{
		File: "f",
		Lines: []Line{
			{Number: 1, Comment: "The provisioner dies too early."},
			{Number: 4, Comment: "Second paragraph."},
			{Number: 5, Words: []string{"apply", "claim.yaml"}},
			{Number: 6, Words: []string{"expect", "log", "a b"}},
		},
		Files: []File{
			{Name: "claim.yaml", Data: []byte("kind: Pod\n# kept\n"), Line: 8},
			{Name: "empty", Data: []byte{}, Line: 11},
			{Name: "last.json", Data: []byte("{}\n"), Line: 12},
		},
	}
	for name, text := range map[string]string{
		"plain":            example,
		"CRLF and a mark":  "\ufeff" + strings.ReplaceAll(example, "\n", "\r\n"),
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(example, ""), "\x00") + "\x00",
		"no last line end": strings.TrimSuffix(example, "\n"),
		"tabs and spaces":  strings.NewReplacer("--\n", "-- \t\n", "apply ", "\tapply\t", "yaml\n", "yaml  \n").Replace(example),
	} {
		got, err := Parse("f", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, want.Lines, got.Lines, name)
		assert.Equal(t, want.Files, got.Files, name)
	}
}

func TestWords(t *testing.T) {
	for line, want := range map[string][]string{
		`wait --for=jsonpath='{.a}'=b`: {"wait", "--for=jsonpath={.a}=b"},
		`a "" '' b`:                    {"a", "", "", "b"},
		`a "\"\\\n\t" "\d+\."`:         {"a", "\"\\\n\t", `\d+\.`},
		`a '\n"' "it's" \d $HOME`:      {"a", `\n"`, "it's", `\d`, "$HOME"},
		`a b#c "#d" ''#e #f it's`:      {"a", "b#c", "#d", "#e"},
		"a '“b\u00a0”' é":              {"a", "“b\u00a0”", "é"},
	} {
		got, err := split(line)
		require.NoError(t, err, line)
		assert.Equal(t, want, got, line)
	}
}

func TestErrorsNameLineAndRemedy(t *testing.T) {
	const cure = `this is not quite a file marker; write "-- claim.yaml --"`
	for text, want := range map[string]string{
		`expect "a`:                   `f:2: the quote " is not closed`,
		`expect "a\`:                  `f:2: the quote " is not closed`,
		`expect it's`:                 `f:2: the quote ' is not closed`,
		`expect “a”`:                  `f:2: typographic quote “; retype it`,
		"apply\u00a0a":                "f:2: non-breaking space",
		"apply\u200b a":               "f:2: invisible character (U+200B)",
		"# caf\xe9":                   "f:2: this is not UTF-8",
		"--claim.yaml--":              "f:2: " + cure,
		"-- claim.yaml":               "f:2: " + cure,
		" -- claim.yaml --":           "f:2: " + cure,
		"— claim.yaml —":              "f:2: " + cure,
		"-- a --\n--- claim.yaml ---": "f:3: " + cure,
		"  --timeout 5s":              "f:2: a command cannot start with a dash",
		"---":                         "f:2: a command cannot start with a dash",
		"-- a --\nb\n-- a --":         `f:4: duplicate file "a", first on line 2`,
	} {
		_, err := Parse("f", []byte("settle\n"+text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestDashesInFilesAreKept(t *testing.T) {
	const data = "---\nargs: |\n  --config.yaml\n  -- a comment --\n"
	s, err := Parse("f", []byte("-- a --\n"+data))
	require.NoError(t, err)
	assert.Equal(t, data, string(s.Files[0].Data))
}

func TestIsManifest(t *testing.T) {
	for text, want := range map[string]bool{
		"apiVersion: v1":                 true,
		"\ufeff# a\r\n\r\nmetadata:\r\n": true,
		"\xff\xfea\x00:\x00":             true,
		"---\n# Source: a":               true,
		"  {\"kind\": \"Pod\"}":          true,
		"'kind' : Pod":                   true,
		"apiVersion v1":                  true,
		"# caf\xe9\nkind: Pod":           true,
		example:                          false,
		"# kind: Pod\nsettle":            false,
		"expect log 'error: a'":          false,
		"-- a.yaml --\nkind: Pod":        false,
		"apply: a\n-- a --\nkind: Pod":   false,
		"apply a\n--a--\nkind: Pod":      false,
		"```yaml\nkind: Pod":             true,
		"// a\n{}":                       true,
		"# a\n":                          true,
	} {
		assert.Equal(t, want, IsManifest([]byte(text)), text)
	}
}

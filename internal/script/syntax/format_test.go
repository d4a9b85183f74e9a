package syntax

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{
		"--for=a/b": "--for=a/b",
		`\d+`:       `\d+`,
		"":          `""`,
		"#a":        `"#a"`,
		"a b":       `"a b"`,
		`{"a": 1}`:  `'{"a": 1}'`,
		"it's\n\\n": `"it's\n\\n"`,
	} {
		assert.Equal(t, want, Quote(word))
	}
}

func TestFormat(t *testing.T) {
	text, err := Format(&Script{
		Lines: []Line{{Comment: "One\nparagraph."}, {Words: []string{"a", "b c"}}, {Comment: "Another."}},
		Files: []File{{Name: "a.yaml", Data: []byte("a: b\r\nc: d")}},
	})
	require.NoError(t, err)
	assert.Equal(t, "# One\n# paragraph.\na \"b c\"\n\n# Another.\n\n-- a.yaml --\na: b\nc: d\n", string(text))
}

func TestFormatRefusesWhatWouldReadBackDifferently(t *testing.T) {
	for want, files := range map[string][]File{
		`a:2: a file in a script cannot hold the marker line "-- b --"`: {{Name: "a", Data: []byte("a\n-- b -- \r\n")}},
		"cannot be the name of a file":                                  {{Name: "a\nb"}},
		"duplicate file":                                                {{Name: "a"}, {Name: "a"}},
	} {
		_, err := Format(&Script{Files: files})
		assert.ErrorContains(t, err, want)
	}
}

func FuzzWordsRoundTrip(f *testing.F) {
	for _, seed := range []string{"", "--", "a\r", "\ufeffa", `'"\`, "“\u00a0\n\t#", "\x00", "\xff\xfe"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		words := []string{word, "a", word}
		text, err := Format(&Script{Lines: []Line{{Words: words}}})
		if !utf8.ValidString(word) || strings.Contains(word, "\x00") {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		s, err := Parse("f", text)
		require.NoError(t, err)
		require.Equal(t, []Line{{Number: 1, Words: words}}, s.Lines)
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{example, "a 'b'\"\\n\" #c\r\n", "--a.yaml--", "-- a -- \n-- b --"} {
		f.Add([]byte(seed))
	}
	content := func(s *Script) *Script {
		for i := range s.Lines {
			s.Lines[i].Number = 0
		}
		for i, file := range s.Files {
			s.Files[i] = File{Name: file.Name, Data: append([]byte{}, file.Data...)}
		}
		return s
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Parse("f", data)
		if err != nil {
			require.Regexp(t, `^f:[1-9]\d*: `, err.Error())
			return
		}
		text, err := Format(s)
		require.NoError(t, err)
		again, err := Parse("f", text)
		require.NoError(t, err)
		require.Equal(t, content(s), content(again))
	})
}

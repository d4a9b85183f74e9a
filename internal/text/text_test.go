package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	for name, data := range map[string]string{
		"UTF-8":                "a\né\n",
		"UTF-8 with a mark":    "\ufeffa\né\n",
		"two files joined":     "\ufeffa\n\ufeffé\n",
		"CRLF":                 "a\r\né\r\n",
		"CR":                   "a\ré\r",
		"little-endian UTF-16": "\xff\xfea\x00\r\x00\n\x00\xe9\x00\r\x00\n\x00",
		"big-endian UTF-16":    "\xfe\xff\x00a\x00\n\x00\xe9\x00\n",
	} {
		text, err := Read([]byte(data))
		require.NoError(t, err, name)
		assert.Equal(t, "a\né\n", string(text), name)
	}
}

func TestUnreadableFilesNameTheLineAndTheCause(t *testing.T) {
	for data, want := range map[string]string{
		"a\ncaf\xe9\n":         "line 2: this is not UTF-8 text",
		"\ufeffa\ncaf\xe9":     "line 2: this is not UTF-8 text",
		"\x1f\x8b\x08\x00":     "line 1: the file is compressed",
		"a\x00\n\x00":          "line 1: this is not UTF-8 text, or UTF-16 text with a byte-order mark",
		"\xff\xfea\x00\n\x00b": "line 2: the UTF-16 text ends in the middle of a character",
	} {
		_, err := Read([]byte(data))
		assert.ErrorContains(t, err, want)
	}
}

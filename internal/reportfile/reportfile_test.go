package reportfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnErrorNamesTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n":                               `:1: the file is empty`,
		"```json\n{}\n```\n":                 `:1: not a report .*: it must start with "{"`,
		"{\"findings\": [],\n\"runs\": 4.0}": `:2: not a report .*: unexpected number 4.0 in "runs"$`,
		"[]":                                 `:1: not a report .*: unexpected array$`,
	} {
		file := filepath.Join(t.TempDir(), "report.json")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o666))
		_, err := Read[struct{}](file)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
}

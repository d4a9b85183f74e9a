//go:build unix

package output

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(guard Guard, path string, format Format) error {
	return guard.Write(path, format, func(w io.Writer) error {
		_, err := io.WriteString(w, "{\"n\":1}\n")
		return err
	})
}

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestOnlyAnUneditedFileOfTheSameFormatIsReplaced(t *testing.T) {
	for _, format := range []Format{Page, JUnit, Script, Kubeconfig, Trace} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, write(Guard{}, path, format))
		require.NoError(t, write(Guard{}, path, format))
		assert.ErrorContains(t, write(Guard{}, path, Format{before: "other"}), "--force")
		written, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, edited := range []string{"x" + string(written[1:]), string(written) + "mine\n", "mine"} {
			require.NoError(t, os.WriteFile(path, []byte(edited), 0o666))
			assert.ErrorContains(t, Guard{}.Check("--flag", path, format), "--force")
			assert.ErrorContains(t, write(Guard{}, path, format), "--force")
			assert.ErrorContains(t, write(Guard{Force: true, Inputs: []string{path}}, path, format), "is an input")
			assert.NoError(t, write(Guard{Force: true}, path, format))
		}
	}
}

func TestTheLastLineOfATraceStaysAStep(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	require.NoError(t, write(Guard{}, path, Trace))
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	var step struct{ N int }
	require.NoError(t, json.Unmarshal(written, &step))
	assert.Equal(t, 1, step.N)
}

func TestModes(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, write(Guard{}, path, Page))
	assert.Equal(t, fs.FileMode(0o640), modeOf(t, path))

	require.NoError(t, os.Chmod(path, 0o666))
	require.NoError(t, write(Guard{}, path, Page))
	assert.Equal(t, fs.FileMode(0o666), modeOf(t, path))

	require.NoError(t, write(Guard{Force: true}, path, Kubeconfig))
	assert.Equal(t, fs.FileMode(0o600), modeOf(t, path), "a token is for its owner alone")
}

func TestWhatCannotBeWrittenIsRefusedBeforeTheWork(t *testing.T) {
	folder := t.TempDir()
	file := filepath.Join(folder, "file")
	require.NoError(t, os.WriteFile(file, nil, 0o444))
	assert.ErrorContains(t, Guard{}.Check("--html", file, Page), "read-only")
	assert.ErrorContains(t, Guard{}.Check("--html", folder, Page), "is a directory")
	assert.ErrorContains(t, Guard{}.Check("--html", filepath.Join(folder, "missing", "page"), Page), "no such file")
	assert.ErrorContains(t, CheckFolder("--out", filepath.Join(file, "below")), "not a directory")
	assert.NoError(t, CheckFolder("--out", filepath.Join(folder, "new", "deeper")))
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

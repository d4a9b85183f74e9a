//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, folder string) map[string]string {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	found := map[string]string{}
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(folder, entry.Name()))
		found[entry.Name()] = string(data)
		if entry.Type() == fs.ModeSymlink {
			found[entry.Name()] = "link"
		}
	}
	return found
}

func withLinks(t *testing.T) string {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "file"), []byte("old"), 0o644))
	require.NoError(t, os.Symlink("file", filepath.Join(folder, "link")))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(folder, "dangling")))
	return folder
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	folder := withLinks(t)
	before := contents(t, folder)
	for _, name := range []string{"file", "link", "dangling", "new"} {
		path := filepath.Join(folder, name)
		err := Write(path, 0o644, func(w io.Writer) error {
			_, _ = io.WriteString(w, strings.Repeat("x", 1<<16))
			// This is what a process that is killed now leaves behind.
			assert.Equal(t, "old", contents(t, folder)["file"], name)
			assert.NoFileExists(t, filepath.Join(folder, "new"))
			return errors.New("full")
		})
		assert.EqualError(t, err, "cannot write "+path+": full")
		assert.Equal(t, before, contents(t, folder), name)
	}
}

func TestALinkStaysALink(t *testing.T) {
	folder := withLinks(t)
	require.NoError(t, Write(filepath.Join(folder, "link"), 0o644, func(w io.Writer) error { _, err := io.WriteString(w, "new"); return err }))
	assert.Equal(t, map[string]string{"file": "new", "link": "link", "dangling": "link"}, contents(t, folder))
}

func TestCreateTakesOnlyAFreeName(t *testing.T) {
	folder := withLinks(t)
	for _, name := range []string{"file", "link", "dangling"} {
		assert.ErrorIs(t, Create(filepath.Join(folder, name), 0o644, []byte("new")), fs.ErrExist)
	}
	require.NoError(t, Create(filepath.Join(folder, "free"), 0o644, []byte("new")))
	assert.Equal(t, map[string]string{"file": "old", "link": "link", "dangling": "link", "free": "new"}, contents(t, folder))
}

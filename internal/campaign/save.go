package campaign

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/csisim/csisim/internal/atomicfile"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/sim/explore"
)

// Save writes the finding's script into a directory, which it makes if need be, and sets File.
// Its Page goes beside NAME.txtar as NAME.html. If a different script has the name, or a page
// that is not csisim's own unedited output, that file stays and this finding gets a number.
func Save(f *explore.Finding, directory string, guard output.Guard) error {
	if len(f.Script) == 0 {
		return fmt.Errorf("%s has no script to save", f.Check)
	}
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return err
	}
	name := slug(f.Check + " " + cmp.Or(f.Bug, f.Cause))
	for number := 1; ; number++ {
		path := filepath.Join(directory, name+".txtar")
		if number > 1 {
			path = filepath.Join(directory, fmt.Sprintf("%s-%d.txtar", name, number))
		}
		if len(f.Page) > 0 && !pageIsFree(pageOf(path), guard.Force) {
			continue
		}
		// Shards may share a directory.
		err := atomicfile.Create(path, 0o666, f.Script)
		if err == nil || errors.Is(err, fs.ErrExist) && holds(path, f.Script) {
			f.File = path
			return savePage(f, guard)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

func pageOf(script string) string { return strings.TrimSuffix(script, ".txtar") + ".html" }

// pageIsFree is false for a link, which could lead out of the directory.
func pageIsFree(path string, force bool) bool {
	info, err := os.Lstat(path)
	return err != nil || info.Mode().IsRegular() && (force || output.Page.Unedited(path))
}

func savePage(f *explore.Finding, guard output.Guard) error {
	if len(f.Page) == 0 {
		return nil
	}
	return guard.Write(pageOf(f.File), output.Page, func(w io.Writer) error {
		_, err := w.Write(f.Page)
		return err
	})
}

func holds(path string, script []byte) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(script)) {
		return false
	}
	data, err := os.ReadFile(path)
	return err == nil && bytes.Equal(data, script)
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

const longestSlug = 80

func slug(text string) string {
	text = strings.TrimLeft(notInSlug.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(strings.TrimRight(text[:min(len(text), longestSlug)], "-"), "finding")
}

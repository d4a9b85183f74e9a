// Package scripttest builds scripts for tests that share one archive of manifests.
package scripttest

import (
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
)

// WithoutUnusedFiles drops the files that no command of a script names, since a run refuses those.
func WithoutUnusedFiles(script []byte) []byte {
	archive := txtar.Parse(script)
	words := strings.Fields(string(archive.Comment))
	archive.Files = slices.DeleteFunc(archive.Files, func(file txtar.File) bool { return !slices.Contains(words, file.Name) })
	return txtar.Format(archive)
}

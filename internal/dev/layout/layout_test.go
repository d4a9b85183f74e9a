// Package layout tests the rules of the module's layout that are not about imports. Those are in .golangci.yml.
package layout

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var module = os.DirFS("../../..")

// Go ignores the replace lines of a dependency, and k8s.io/kubernetes does not build without its own.
func TestOthersCanDependOnTheModule(t *testing.T) {
	for _, file := range []string{"go.mod", "go.latest.mod"} {
		text, err := fs.ReadFile(module, file)
		require.NoError(t, err)
		assert.NotRegexp(t, `(?m)^\s*replace\b`, string(text), file)
		assert.NotRegexp(t, `\sk8s\.io/kubernetes\s`, string(text), file)
	}
}

func TestTheTopLevelHasOnlyTheKnownPackages(t *testing.T) {
	var found []string
	for _, pattern := range []string{"*.go", "*/*.go", "*/*/*.go"} {
		files, err := fs.Glob(module, pattern)
		require.NoError(t, err)
		for _, file := range files {
			// Go ignores hidden folders too.
			if top, _, _ := strings.Cut(path.Dir(file), "/"); top == "." || !strings.HasPrefix(top, ".") {
				found = append(found, top)
			}
		}
	}
	slices.Sort(found)
	assert.Equal(t, []string{"assertions", "cmd", "controllers", "driver", "envtest", "examples", "internal", "scenarios", "sim"},
		slices.Compact(found), "a new package belongs under internal/, unless users import it")
}

package apicompat

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/txtar"
)

const (
	module    = "github.com/csisim/csisim"
	apiRecord = "testdata/api.txtar"
)

var update = flag.Bool("update", false, "add what is new to the records")

func TestTheGoAPIKeepsItsPromise(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, module+"/...")
	require.NoError(t, err)
	require.Zero(t, packages.PrintErrors(loaded))
	byPath := map[string]*types.Package{}
	for _, p := range loaded {
		byPath[p.PkgPath] = p.Types
	}
	promised := promisedIn(byPath)
	var public []*types.Package
	now := &txtar.Archive{Comment: []byte("The promised Go API, as declarations for apidiff. \"make api\" adds to it.\n")}
	for _, p := range slices.SortedFunc(slices.Values(loaded), func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) }) {
		if promised.covers(p.Types) {
			public = append(public, p.Types)
			now.Files = append(now.Files, txtar.File{Name: p.PkgPath, Data: declarations(t, p.Types, promised)})
		}
	}
	recorded, err := os.ReadFile(apiRecord)
	require.NoError(t, err)
	require.Empty(t, breaks(t, recorded, public), "programs written against a release would break")
	if *update {
		require.NoError(t, os.WriteFile(apiRecord, txtar.Format(now), 0o644))
		return
	}
	assert.Equal(t, string(recorded), string(txtar.Format(now)), `a new export is a promise: if it is meant, run "make api"`)

	// The comparison itself must be able to fail.
	for was, want := range map[string]string{"func Seed(seed string)": "Seed: changed", "func Gone()\nfunc Seed(seed uint64)": "Gone: removed"} {
		other := bytes.Replace(recorded, []byte("func Seed(seed uint64)"), []byte(was), 1)
		assert.Contains(t, strings.Join(breaks(t, other, public), "\n"), want)
	}
}

// breaks gives apidiff's incompatible changes from a record to some packages.
func breaks(t *testing.T, record []byte, public []*types.Package) (found []string) {
	old := &recordImporter{t: t, archive: txtar.Parse(record), known: map[string]*types.Package{}}
	for _, p := range public {
		for _, imported := range p.Imports() {
			if !slices.Contains(public, imported) {
				old.known[imported.Path()] = imported
			}
		}
	}
	before := &apidiff.Module{Path: module}
	for _, file := range old.archive.Files {
		p, err := old.Import(file.Name)
		require.NoError(t, err)
		before.Packages = append(before.Packages, p)
	}
	for _, change := range apidiff.ModuleChanges(before, &apidiff.Module{Path: module, Packages: public}).Changes {
		if !change.Compatible {
			found = append(found, change.Message)
		}
	}
	return found
}

// recordImporter takes csisim's packages from a record, and all others from today's build.
type recordImporter struct {
	t       *testing.T
	archive *txtar.Archive
	known   map[string]*types.Package
}

func (r *recordImporter) Import(path string) (*types.Package, error) {
	if p := r.known[path]; p != nil {
		p.MarkComplete()
		return p, nil
	}
	at := slices.IndexFunc(r.archive.Files, func(file txtar.File) bool { return file.Name == path })
	require.GreaterOrEqual(r.t, at, 0, "the API no longer uses %s", path)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, r.archive.Files[at].Data, 0)
	if err != nil {
		return nil, err
	}
	r.known[path], err = (&types.Config{Importer: r, IgnoreFuncBodies: true}).Check(path, files, []*ast.File{file}, nil)
	return r.known[path], err
}

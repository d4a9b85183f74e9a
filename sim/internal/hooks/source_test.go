package hooks_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestNoGlobalChangesUntilARunBegins sees only package sim and the globals that it knows. This test reads the source
// of every package that a user's test can link.
func TestNoInitFunctionReachesAnotherPackageAndNoLinknameIsElsewhere(t *testing.T) {
	module := os.DirFS("../../..")
	files := 0
	for _, root := range []string{"assertions", "controllers", "driver", "internal", "scenarios", "sim"} {
		require.NoError(t, fs.WalkDir(module, root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(module, name)
			if err != nil {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
			if err != nil || file.Name.Name == "main" {
				return err
			}
			files++
			for _, declaration := range file.Decls {
				if function, ok := declaration.(*ast.FuncDecl); ok && function.Recv == nil && function.Name.Name == "init" {
					assert.Empty(t, qualifiersIn(function), "the init function of %s", name)
				}
			}
			if path.Dir(name) != "sim/internal/hooks" {
				assert.False(t, strings.Contains(string(source), "\n//go:linkname "), "%s has a linkname", name)
			}
			return nil
		}))
	}
	assert.Positive(t, files)
}

// qualifiersIn lists the X of each X.Name in a function, except for package slices, which has no state. An init function
// may fill a table of its own package, for which it needs no other.
func qualifiersIn(function *ast.FuncDecl) (qualifiers []string) {
	for node := range ast.Preorder(function) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if qualifier, ok := selector.X.(*ast.Ident); ok && qualifier.Name != "slices" {
				qualifiers = append(qualifiers, qualifier.Name)
			}
		}
	}
	return qualifiers
}

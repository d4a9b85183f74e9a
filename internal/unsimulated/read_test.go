package unsimulated

import (
	"flag"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

var update = flag.Bool("update", false, "rewrite read.txt from the source of the models and the sidecars")

// All the code of these packages runs in a simulated cluster.
var controllerPackages = []string{
	"github.com/csisim/csisim/controllers", "github.com/kubernetes-csi/external-",
	"sigs.k8s.io/sig-storage-lib-external-provisioner",
}

// Of these libraries, only what the controllers call counts.
var libraryPackages = []string{"k8s.io/component-helpers/", "k8s.io/api/core/v1"}

func TestTheListOfFieldsIsWhatTheControllersRead(t *testing.T) {
	scan := scanner{declarations: map[string]declaration{}, read: map[string]bool{}}
	var roots []declaration
	for _, p := range loadControllers(t) {
		for _, file := range p.Syntax {
			// Generated code copies and encodes every field, and acts on none.
			if ast.IsGenerated(file) {
				continue
			}
			for _, node := range file.Decls {
				if hasPrefix(p.PkgPath, controllerPackages) {
					roots = append(roots, declaration{node, p.TypesInfo})
				} else if function, ok := node.(*ast.FuncDecl); ok {
					scan.declarations[p.TypesInfo.Defs[function.Name].(*types.Func).FullName()] = declaration{node, p.TypesInfo}
				}
			}
		}
	}
	for _, root := range roots {
		scan.visit(root)
	}
	require.True(t, scan.read["core.PodSpec.NodeSelector"], "only a library reads this field, so calls must be followed")
	require.False(t, scan.read["core.Container.LivenessProbe"], "nothing reads this field")

	found := strings.Join(slices.Sorted(maps.Keys(scan.read)), "\n") + "\n"
	if *update {
		require.NoError(t, os.WriteFile("read.txt", []byte(found), 0o666))
		return
	}
	assert.Equal(t, found, strings.ReplaceAll(readByControllers, "\r\n", "\n"), `run "make docs"`)
}

func loadControllers(t *testing.T) []*packages.Package {
	graph, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps},
		controllerPackages[0])
	require.NoError(t, err)
	var paths []string
	for p := range packages.Postorder(graph) {
		if hasPrefix(p.PkgPath, slices.Concat(controllerPackages, libraryPackages)) && !strings.Contains(p.PkgPath, "/client/") {
			paths = append(paths, p.PkgPath)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo}, paths...)
	require.NoError(t, err)
	require.Zero(t, packages.PrintErrors(loaded))
	return loaded
}

func hasPrefix(path string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

type declaration struct {
	node ast.Node
	info *types.Info
}

type scanner struct {
	// declarations holds the libraries' functions that have not been visited yet.
	declarations map[string]declaration
	read         map[string]bool
}

func (s scanner) visit(d declaration) {
	written := map[ast.Expr]bool{}
	ast.Inspect(d.node, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				written[target] = node.Tok == token.ASSIGN
			}
		case *ast.Ident:
			if function, ok := d.info.Uses[node].(*types.Func); ok {
				s.follow(function.FullName())
			}
		case *ast.SelectorExpr:
			if selection := d.info.Selections[node]; selection != nil && selection.Kind() == types.FieldVal && !written[node] {
				s.note(selection)
			}
		}
		return true
	})
}

func (s scanner) follow(function string) {
	if called, ok := s.declarations[function]; ok {
		delete(s.declarations, function)
		s.visit(called)
	}
}

// note records a field, and the embedded fields that lead to it.
func (s scanner) note(selection *types.Selection) {
	owner := selection.Recv()
	for _, index := range selection.Index() {
		if pointer, ok := owner.Underlying().(*types.Pointer); ok {
			owner = pointer.Elem()
		}
		field := owner.Underlying().(*types.Struct).Field(index)
		if named, ok := types.Unalias(owner).(*types.Named); ok && isAPIPackage(named.Obj().Pkg().Path()) {
			s.read[typeName(named.Obj().Pkg().Path(), named.Obj().Name())+"."+field.Name()] = true
		}
		owner = field.Type()
	}
}

package apicompat

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// unnamed matches the names that the compiler gives to results without one.
var unnamed = regexp.MustCompile(`#rv\d+ `)

// declarations writes a package's promised names as Go without bodies. Unlike apidiff's own export
// data, that can be reviewed, and holds no file paths.
func declarations(t *testing.T, p *types.Package, promised promise) []byte {
	imports := map[string]string{}
	qualify := func(other *types.Package) string {
		if other == p {
			return ""
		}
		name := other.Name()
		if strings.HasPrefix(name, "v1") {
			name = path.Base(path.Dir(other.Path())) + name
		}
		imports[other.Path()] = name
		return name
	}
	var body strings.Builder
	for _, name := range p.Scope().Names() {
		if object := p.Scope().Lookup(name); promised[object] {
			declare(&body, object, qualify)
		}
	}
	text := "package " + p.Name() + "\n"
	for _, imported := range slices.Sorted(maps.Keys(imports)) {
		text += fmt.Sprintf("import %s %q\n", imports[imported], imported)
	}
	formatted, err := format.Source([]byte(text + unnamed.ReplaceAllString(body.String(), "")))
	require.NoError(t, err, body.String())
	return formatted
}

func declare(to *strings.Builder, object types.Object, qualify types.Qualifier) {
	switch object := object.(type) {
	case *types.Const:
		kind := strings.TrimPrefix(types.TypeString(object.Type(), qualify), "untyped ")
		if basic, ok := object.Type().(*types.Basic); ok && basic.Info()&types.IsUntyped != 0 {
			kind = ""
		}
		fmt.Fprintf(to, "const %s %s = %s\n", object.Name(), kind, object.Val().ExactString())
	case *types.Func:
		text := types.ObjectString(object, qualify)
		// Go wants a generic function to have a body.
		if object.Signature().TypeParams().Len() > 0 {
			text += " {}"
		}
		fmt.Fprintln(to, text)
	case *types.TypeName:
		declareType(to, object, qualify)
	default:
		fmt.Fprintln(to, types.ObjectString(object, qualify))
	}
}

func declareType(to *strings.Builder, object *types.TypeName, qualify types.Qualifier) {
	if object.IsAlias() {
		fmt.Fprintf(to, "type %s = %s\n", object.Name(), types.TypeString(object.Type().(*types.Alias).Rhs(), qualify))
		return
	}
	if !object.Exported() {
		// A hidden type that a signature names needs only to exist.
		fmt.Fprintf(to, "type %s struct{ _ func() }\n", object.Name())
		return
	}
	fields, isStruct := object.Type().Underlying().(*types.Struct)
	if !isStruct {
		fmt.Fprintln(to, types.ObjectString(object, qualify))
	} else {
		fmt.Fprintf(to, "type %s struct {\n", object.Name())
		for field := range fields.Fields() {
			if field.Exported() && field.Embedded() {
				fmt.Fprintln(to, types.TypeString(field.Type(), qualify))
			} else if field.Exported() {
				fmt.Fprintln(to, field.Name(), types.TypeString(field.Type(), qualify))
			}
		}
		// That == works on a type is part of its API.
		if !types.Comparable(fields) {
			fmt.Fprintln(to, "_ func()")
		}
		fmt.Fprintln(to, "}")
	}
	for method := range object.Type().(*types.Named).Methods() {
		if method.Exported() {
			signature := method.Signature()
			fmt.Fprintf(to, "func (%s) %s%s\n", types.TypeString(signature.Recv().Type(), qualify), method.Name(),
				strings.TrimPrefix(types.TypeString(signature, qualify), "func"))
		}
	}
}

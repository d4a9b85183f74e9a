package internal

import (
	"flag"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var kubernetes = flag.String("kubernetes", "", "a checkout of kubernetes/kubernetes to check the Upstream comments against")

// modules maps the repositories that the wiring follows to their Go modules.
var modules = map[string]string{
	"csi-lib-utils":        "github.com/kubernetes-csi/csi-lib-utils",
	"external-attacher":    "github.com/kubernetes-csi/external-attacher/v4",
	"external-provisioner": "github.com/kubernetes-csi/external-provisioner/v6",
	"external-resizer":     "github.com/kubernetes-csi/external-resizer/v2",
	"external-snapshotter": "github.com/kubernetes-csi/external-snapshotter/v8",
}

// listItem matches a path and its functions, which may go on over several lines.
var listItem = regexp.MustCompile(`- (\S+\.go):\s+(\w+(?:,\s+\w+)*)`)

func TestEachFileNamesTheUpstreamCodeThatItFollows(t *testing.T) {
	directories := map[string]string{}
	for repository, module := range modules {
		directory, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
		require.NoError(t, err, module)
		directories[repository] = strings.TrimSpace(string(directory))
	}
	files, err := filepath.Glob("*/*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)

	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		comment := upstreamComment(t, file)
		if strings.HasPrefix(comment, "Upstream: none. ") {
			continue
		}
		items := listItem.FindAllStringSubmatch(comment, -1)
		assert.NotEmpty(t, items, "%s needs an Upstream comment, as doc.go describes", file)
		for _, item := range items {
			path, functions := item[1], strings.Fields(strings.ReplaceAll(item[2], ",", ""))
			switch first, rest, _ := strings.Cut(path, "/"); {
			case directories[first] != "":
				assertDeclares(t, file, filepath.Join(directories[first], rest), functions)
			case first != "pkg" && first != "cmd":
				t.Errorf("%s: %s is in no known repository", file, path)
			case *kubernetes != "" && !strings.HasPrefix(comment, "Upstream: at v"):
				assertDeclares(t, file, filepath.Join(*kubernetes, path), functions)
			}
		}
	}
}

// upstreamComment is empty if the file has none.
func upstreamComment(t *testing.T, file string) string {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ParseComments)
	require.NoError(t, err)
	for _, comment := range parsed.Comments {
		if text := comment.Text(); strings.HasPrefix(text, "Upstream:") {
			return text
		}
	}
	return ""
}

func assertDeclares(t *testing.T, ours, upstream string, functions []string) {
	source, err := os.ReadFile(upstream)
	if !assert.NoError(t, err, ours) {
		return
	}
	for _, function := range functions {
		declared := regexp.MustCompile(`(?m)^func (\([^)]*\) )?` + function + `[(\[]`).Match(source)
		assert.True(t, declared, "%s: %s has no function %s", ours, upstream, function)
	}
}

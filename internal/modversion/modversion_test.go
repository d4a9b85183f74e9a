package modversion

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "example.com/sidecar/v4"

func TestBuildInformationComesFirst(t *testing.T) {
	for replacement, want := range map[*debug.Module]string{
		nil:                                  "v4.1.0",
		{Path: module, Version: "v4.2.0"}:    "v4.2.0",
		{Path: "fork.io", Version: "v4.1.0"}: Devel,
		{Path: "../sidecar"}:                 Devel,
	} {
		info := &debug.BuildInfo{Deps: []*debug.Module{{Path: module, Version: "v4.1.0", Replace: replacement}}}
		assert.Equal(t, want, find(info, module, module+"@v4.1.0/a.go"))
	}
}

func TestATestBinaryGoesByItsSourceFiles(t *testing.T) {
	vendored := func(line string) string {
		vendor := filepath.Join(t.TempDir(), "vendor")
		require.NoError(t, os.Mkdir(vendor, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(vendor, "modules.txt"), []byte("# other.io v1.0.0\n"+line+"\n"), 0o644))
		return filepath.ToSlash(vendor) + "/" + module + "/a.go"
	}
	for _, c := range []struct{ file, want string }{
		{"/go/pkg/mod/" + module + "@v4.1.0/pkg/a.go", "v4.1.0"},
		{"/go/pkg/mod/fork.io/sidecar/v4@v4.1.0/pkg/a.go", Devel},
		{"/src/sidecar/pkg/a.go", Devel},
		{vendored("# " + module + " v4.1.0"), "v4.1.0"},
		{vendored("# " + module + " v4.1.0 => " + module + " v4.2.0"), "v4.2.0"},
		{vendored("# " + module + " v4.1.0 => ../sidecar"), Devel},
	} {
		assert.Equal(t, c.want, find(&debug.BuildInfo{}, module, c.file), c.file)
	}
}

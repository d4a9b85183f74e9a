package scenarios_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/repl"
	"github.com/csisim/csisim/scenarios"
)

func namespaceNamed(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}\n"
}

func TestAFolderIsReadWithItsSubfolders(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"chart/a.yaml": namespaceNamed("a"), "chart/templates/b.YML": namespaceNamed("b"), "chart/templates/empty.yaml": "",
		"chart/.git/c.yaml": "broken: [", "chart/notes.txt": "", "elsewhere/d.yaml": namespaceNamed("d"),
		"test.txtar": "apply chart\nexpect exists ns/a\nexpect exists ns/b\nexpect exists ns/d\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	require.NoError(t, os.Symlink("..", "chart/templates/loop"))
	require.NoError(t, os.Symlink("../elsewhere", "chart/linked"))
	files := []string{"chart/a.yaml", "chart/linked/d.yaml", "chart/templates/b.YML", "chart/templates/empty.yaml"}

	folder, err := scenarios.Load("chart")
	require.NoError(t, err)
	assert.Equal(t, files, folder.Inputs())

	script, err := scenarios.Load("test.txtar")
	require.NoError(t, err)
	assert.Equal(t, append(files, "test.txtar"), script.Inputs())
	scenarios.Run(t, script.Scenario)
}

func TestTextThatNoRunWouldReadIsBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"settle\n-- now the checks --\nexpect gone pvc/data\n":        `s:2: this line starts a file named "now the checks", which no command uses`,
		"settle\n\n-- a.yaml --\n" + namespaceNamed("a"):              `s:3: no command uses the file "a.yaml"`,
		"settle\n-- versions --\ncsisim v0.1.0\nexpect gone pvc/data": `s:4: this "expect" is part of the file "versions"`,
	} {
		script, err := scenarios.Parse("s", []byte(text))
		require.NoError(t, err)
		assert.ErrorContains(t, scenarios.Play(script.Scenario).BadInput, want)
	}
}

func TestThePromptMayUseAFileThatTheScriptDoesNot(t *testing.T) {
	script, err := scenarios.Parse("s", []byte("settle\n-- a.yaml --\n"+namespaceNamed("a")))
	require.NoError(t, err)
	session, opening, err := repl.NewSession(script.Script, "")
	require.NoError(t, err)
	assert.Contains(t, opening, `no command uses the file "a.yaml"`)
	for _, line := range []string{"apply a.yaml", "expect exists ns/a"} {
		_, result := session.Do(t.Context(), line)
		assert.True(t, result.Passed(), "%s: %+v", line, result.BadInput)
	}
}

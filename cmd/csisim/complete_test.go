package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShellCompletion(t *testing.T) {
	inFolderWith(t, map[string]string{"claim.yaml": "", "mine.txtar": ""})
	const files, folders, nothingElse = cobra.ShellCompDirectiveDefault, cobra.ShellCompDirectiveFilterDirs, cobra.ShellCompDirectiveNoFileComp
	for _, test := range []struct {
		line, want string
		besides    cobra.ShellCompDirective
	}{
		{"ex", "explore", nothingElse},
		{"run deta", "detach detached-while-staged", nothingElse},
		{"run clo", "clone", nothingElse},
		{"run cl", "clone claim.yaml", nothingElse},
		{"run mine", "", files},
		{"run ./", "", files},
		{"run gen", "", files},
		{"list detach ", "", nothingElse},
		{"explore gen", "generated", nothingElse},
		{"play lesson-09", "lesson-09-finalizer-race", nothingElse},
		{"serve --kubeconfig sim.yaml cl", "clone claim.yaml", nothingElse},
		{"list cl", "clone", nothingElse},
		{"suite cl", "", files},
		{"repro a.log ", "", files},
		{"merge a.json ", "", files},
		{"driver ", "", nothingElse},
		{"version ", "", nothingElse},
		{"run --lo", "--logs", nothingElse},
		{"run claim.yaml --logs att", "attach-detach attacher", nothingElse},
		{"run resize --logs resi", "resizer", nothingElse},
		{"run detach --html ", "", files},
		{"run detach --seed ", "", nothingElse},
		{"run --strict deta", "detach detached-while-staged", nothingElse},
		{"explore generated --themes c", "clone capacity", nothingElse},
		{"explore generated --themes clone,c", "clone,capacity", nothingElse},
		{"explore lifecycle --out ", "", folders},
		{"repro a.log --out ", "", files},
		{"driver --bug restore", "restore-is-empty", nothingElse},
		{"driver --controller-capabilities CLONE", "CLONE_VOLUME", nothingElse},
	} {
		status, stdout, stderr := csisim("", strings.Split(cobra.ShellCompNoDescRequestCmd+" "+test.line, " ")...)
		require.Equal(t, exitPassed, status, stderr)
		assert.ElementsMatch(t, append(strings.Fields(test.want), fmt.Sprint(":", test.besides)), strings.Fields(stdout), test.line)
	}
	_, stdout, _ := csisim("", cobra.ShellCompRequestCmd, "run", "leak")
	assert.Contains(t, stdout, "leak\tThe provisioner dies")
}

func TestEveryThemeIsOffered(t *testing.T) {
	_, _, stderr := csisim("", "explore", generated, "--themes", "none")
	assert.Contains(t, stderr, "there are "+strings.Join(themes, ", ")+"\n")
}
